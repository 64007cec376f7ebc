"""Small inputs that imitate what real tools and data sets write. Each `cases/*/case.json` has a command and its values.

A case with an `option` has two readings. It may be refused with a message that names that option, and must give the
right values with it.
"""

import json
from pathlib import Path

import pytest

CASES = sorted(path.parent for path in (Path(__file__).parent / "cases").glob("*/case.json"))


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_a_case_gives_its_right_values(folder, polyp_metrics_command, monkeypatch, tmp_path):
    case, out = json.loads((folder / "case.json").read_text()), tmp_path / "result.json"
    monkeypatch.chdir(folder)

    def check(done):
        assert done.status == 0, done.err
        summary = json.loads(out.read_text())["summary"]
        assert {key: summary[key] for key in case["right"]} == pytest.approx(case["right"], abs=1e-6)

    done = polyp_metrics_command(*case["command"], "--json", out)
    if done.status == 2 and case.get("or_refuses") and "option" in case:
        assert case["option"][0] in done.err
    else:
        check(done)
    if "option" in case:
        check(polyp_metrics_command(*case["command"], *case["option"], "--json", out))
