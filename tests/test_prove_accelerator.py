"""The tool's time limit. `.ci/run` runs its small setting."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

TOOL = Path(__file__).parents[1] / "tools/speed/prove_accelerator.py"


@pytest.mark.parametrize(
    ("code", "seconds", "outcome"),
    [("pass", 60, "passed"), ("raise SystemExit(1)", 60, "failed"), ("import time; time.sleep(600)", 0.2, "skipped")],
)
def test_a_part_passes_fails_or_is_ended_at_the_limit(code, seconds, outcome):
    assert runpy.run_path(str(TOOL))["run_part"]([sys.executable, "-c", code], seconds) == outcome


def test_a_proof_with_skipped_parts_is_no_success():
    done = subprocess.run([sys.executable, TOOL, "--seconds", "0", "--only", "resume"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, "skipped: devices, resume\n")
