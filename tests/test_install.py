import subprocess
import sys
import zipfile

from tests.support import ROOT


def test_the_wheel_holds_all_that_the_demo_and_the_report_need(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {"online_lr/py.typed", "online_lr/views/pages/assets/page.js"} <= set(
            wheel.namelist()
        )
        wheel.extractall(tmp_path / "site")
    demo = [sys.executable, "-m", "online_lr", "demo"]
    done = subprocess.run(demo, cwd=tmp_path / "site", capture_output=True, text=True, check=True)
    assert str(tmp_path) in done.stderr and "NOK = " in done.stdout
