"""kafka-python's private parts are used in one module, and are all still there."""

import ast
import re
from pathlib import Path

import kafka
import pytest

from consumers.kafka import internals
from tests.support import ROOT

PUBLIC = {"kafka", "kafka.admin", "kafka.partitioner", "kafka.net.sasl.oauth"}


def private_uses(file):
    """Underscored names on objects other than `self`, and modules that are not public."""
    for node in ast.walk(ast.parse(file.read_text())):
        match node:
            case ast.Attribute(value=ast.Name(id="self")) if file.name != "internals.py":
                pass
            case ast.Attribute(attr=name) | ast.keyword(arg=str(name)) if re.match("_[a-z]", name):
                yield name
            case ast.ImportFrom(module=name) if name.startswith("kafka") and name not in PUBLIC:
                yield name


def test_no_other_module_uses_them():
    files = [*ROOT.glob("consumers/**/*.py"), *ROOT.glob("online_lr/**/*.py")]
    users = [file for file in files if re.search("^from kafka", file.read_text(), re.M)]
    found = {file.name: set(private_uses(file)) - {"_replace"} for file in users}
    assert [name for name, uses in found.items() if uses] == ["internals.py"]


def test_each_is_still_in_the_library():
    file = Path(internals.__file__)
    source = "".join(each.read_text() for each in Path(kafka.__file__).parent.rglob("*.py"))
    own = {"_is_data", "_index", "_receive", "_received", "_connections", "_wake_tasks"}
    names = {name for name in private_uses(file) if name[0] == "_"} - own
    gone = [
        n for n in {*names, "_unpack_records"} if not re.search(rf"self\.{n} =|def {n}\(", source)
    ]
    assert len(names) > 20 and not gone


def test_overwriting_one_that_has_gone_fails():
    with pytest.raises(AttributeError):
        internals._overwrite(Path(), _renamed=1)
