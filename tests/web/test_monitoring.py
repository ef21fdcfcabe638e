"""The alert rules and the dashboard, on a real Prometheus."""

import json
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import numpy as np

from online_lr.schema.counts import Reason, is_bad
from tests.consumers.test_tail import append
from tests.support import ROOT, frame, until
from tests.web.conftest import program
from tools.java import free_ports

FOLDER = ROOT / "monitoring"
RULES = (FOLDER / "alerts.yml").read_text()


def test_the_rules_pass_their_own_tests():
    done = subprocess.run(
        [program("promtool"), "test", "rules", FOLDER / "alerts.test.yml"], capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode() + done.stdout.decode()
    assert "|".join(each.text for each in Reason if is_bad(np.array(each))) in RULES


def test_every_query_finds_a_real_run_and_no_alert_stirs_on_an_idle_one(serve):
    append("feed.csv", frame(500).write_csv() + "1,2,x,4\n")
    run, (port,) = serve("tail feed.csv --target y --state s").wait_for(501), free_ports(1)
    until(lambda: "online_lr_records_total 501" in run.get("/metrics"))
    config = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": [str(FOLDER / "alerts.yml")],
        "scrape_configs": [
            {"job_name": "online-lr", "static_configs": [{"targets": [f"127.0.0.1:{run.port}"]}]}
        ],
    }
    Path("prometheus.yml").write_text(json.dumps(config))

    def query(text):
        with (
            suppress(OSError),
            urlopen(f"http://127.0.0.1:{port}/api/v1/query?{urlencode({'query': text})}") as answer,
        ):
            return [float(each["value"][1]) for each in json.load(answer)["data"]["result"]]

    options = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    with subprocess.Popen([program("prometheus"), *options], stderr=subprocess.DEVNULL) as server:
        try:
            until(lambda: query("count_over_time(online_lr_records_total[1m]) > 4"))
            found = {}
            for panel in json.loads((FOLDER / "grafana.json").read_text())["panels"]:
                for target in panel["targets"]:
                    text = re.sub(r"\$(instance|key)", ".*", target["expr"])
                    found[panel["title"]] = query(text.replace("$__rate_interval", "1m"))
                    assert found[panel["title"]], text
            for name in set(re.findall(r"online_lr_\w+", RULES)) - {"online_lr_lag_records"}:
                assert query(name), name
            assert query("ALERTS") == []
        finally:
            server.terminate()
    (model,) = run.get("/model")["models"]
    better = min(model["recent_baseline_rmse"], model["recent_mean_rmse"])
    assert found["Recent error over that of the better baseline"] == [model["recent_rmse"] / better]
