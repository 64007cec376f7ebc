import csv
import json

import numpy as np
import pytest

from polyp_metrics.errors import InputError
from polyp_metrics.stats.resampling import Estimate
from polyp_metrics.stats.tables import Table
from polyp_metrics.storage.results import Result, read_result

TABLE = Table(["name", "n", "drop"], [["=1+1", 3, Estimate(-0.25, (-0.5, 1 / 3))], ["<b>x|_%\n", 10, None]])


def test_json_is_strict_with_null_for_an_undefined_score(tmp_path):
    Result({"name": "p"}, {"a": np.float32("nan"), "b": np.int64(2)}, {"g": {"c": np.array([np.inf])}}).write_json(
        tmp_path / "r.json"
    )
    stored = json.loads((tmp_path / "r.json").read_text())
    assert (stored["schema"], stored["summary"], stored["groups"]) == (1, {"a": None, "b": 2}, {"g": {"c": [None]}})
    assert read_result(tmp_path / "r.json").protocol == {"name": "p"}


@pytest.mark.parametrize(("text", "cause"), [('{"schema": 2}', "newer"), ("[]", "not a result"), ("{", "not a result")])
def test_a_newer_or_damaged_result_is_refused(tmp_path, text, cause):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_result(tmp_path / "r.json")


def test_csv_keeps_every_digit_and_holds_no_formula():
    assert list(csv.reader(TABLE.to_csv().splitlines())) == [
        ["name", "n", "drop", "drop_low", "drop_high"],
        ["'=1+1", "3", "-0.25", "-0.5", repr(1 / 3)],
        ["<b>x|_% ", "10", "", "", ""],
    ]


def test_markdown_escapes_names():
    assert TABLE.to_markdown().splitlines()[2:] == [
        "| =1+1 | 3 | -0.250 [-0.500, 0.333] |",
        r"| \<b\>x\|\_%  | 10 | n/a |",
    ]


def test_latex_escapes_names_and_sets_minus_signs():
    assert TABLE.to_latex().splitlines()[4:6] == [
        r"=1+1 & 3 & $-$0.250 [$-$0.500, 0.333] \\",
        r"\textless{}b\textgreater{}x\textbar{}\_\%  & 10 & n/a \\",
    ]


def test_terminal_text_is_aligned_and_carries_no_escape_codes():
    table = Table(["name", "x"], [["[red]\x1b", -0.0001], ["息肉", 12.5]])
    assert table.to_text().splitlines() == ["name         x", "------  ------", "[red]    0.000", "息肉    12.500"]
