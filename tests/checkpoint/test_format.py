import hashlib
import json
import math

import numpy as np
import pytest

from online_lr.checkpoint import format
from online_lr.checkpoint.folder import Folder, worth_keeping
from tests.support import frame, theta


@pytest.fixture
def saved(cli):
    frame(50, 1).write_csv("feed.csv")
    return cli("replay feed.csv --target y --state s --learner rls"), Folder("s").file(
        1
    ).read_bytes()


def test_no_flipped_bit_or_cut_is_ever_loaded(saved):
    data = saved[1]
    bits = [*range(8 * 100), *range(8 * 100, 8 * len(data), 37)]
    flipped = (
        data[: b // 8] + bytes([data[b // 8] ^ 1 << b % 8]) + data[b // 8 + 1 :] for b in bits
    )
    for damaged in (*flipped, *(data[:size] for size in range(0, len(data), 16)), data + b"\0"):
        with pytest.raises(format.Damaged):
            format.decode(damaged)


def test_it_can_be_read_without_this_package(saved):
    result, data = saved
    first, header, rest = data.split(b"\n", 2)
    digest = hashlib.sha256(b"2\n" + header + b"\n" + rest).hexdigest()
    assert first.decode() == f"online-lr checkpoint 2 sha256:{digest}"
    arrays, offset = {}, 0
    for entry in json.loads(header)["arrays"]:
        arrays[entry["name"]] = np.frombuffer(
            rest, entry["dtype"], math.prod(entry["shape"]), offset
        )
        offset += arrays[entry["name"]].nbytes
    assert (offset, arrays["theta"].tolist()) == (len(rest), theta(result))
    assert json.loads(header)["state"]["columns"]["features"] == ["a"]


def add_to_folder(document):
    Folder("s").file(2).write_bytes(b"".join(format.encode(document)))


def test_a_later_format_is_refused_and_not_passed_over(cli, saved):
    add_to_folder(format.decode(saved[1])._replace(version=format.VERSION + 1))
    assert "later release" in cli.fails("replay feed.csv --state s")


def test_a_learner_saves_only_its_own_state_and_a_window_saves_under_its_expression(cli):
    frame(50, 1).write_csv("feed.csv")
    cli("replay feed.csv --target y --features 'diff(a, 2)' --horizon 1 --learner lms --state s")
    names = set(format.decode(Folder("s").file(1).read_bytes()).arrays)
    assert {name for name in names if name.startswith(("learner", "derived", "pending.memo"))} == {
        "learner.theta",
        "derived.lag(`a`,2).length",
        "derived.lag(`a`,2).rows",
    }


@pytest.mark.parametrize("name", ["learner.factor", "range.last", "model.learned"])
def test_arrays_of_the_wrong_shape_never_reach_the_kernel(cli, saved, name):
    document = format.decode(saved[1])
    add_to_folder(
        document._replace(arrays=document.arrays | {name: document.arrays[name][..., :-1]})
    )
    assert "do not fit together" in cli.fails("replay feed.csv --state s")


def test_history_is_bounded_dense_at_first_and_still_has_yesterday():
    kept = {}
    for number, now in enumerate(range(0, 40 * 86400, 120)):
        kept[number] = now
        kept = {each: kept[each] for each in worth_keeping(kept)}
    hours = [(now - then) / 3600 for then in kept.values()]
    assert len(kept) <= 54 and set(range(number - 9, number + 1)) <= set(kept)
    assert any(22 <= age <= 26 for age in hours) and max(hours) > 12 * 24


def test_saved_settings_are_not_held_to_the_rules_for_given_ones(cli, saved):
    document = format.decode(saved[1])
    document.state["settings"]["price"] = "a"  # 0.1.0 took this without --join.
    add_to_folder(document)
    assert cli("replay feed.csv --state s")["models"] == saved[0]["models"]
