"""The `polyp-jax` command in a process of its own, with a fault at an exact point.

python driver.py '{"signal": 9, "before_rename": "checkpoints/20"}' train ...
"""

import json
import os
import sys
import time
from functools import partial
from pathlib import Path

import fake_bucket
import pytest
from jax._src.lib import _jax

from polyp_jax.cli import main
from polyp_jax.training.batches import Batches

script = json.loads(sys.argv.pop(1))
if "bucket" in script:
    fake_bucket.install(Path(script["bucket"]), pytest.MonkeyPatch())
# Left to itself, gloo listens on whatever address the machine's name has.
_jax.make_gloo_tcp_collectives = partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
draw = Batches.example


def send_signal():
    deadline = time.monotonic() + 120
    while "after" in script and not Path(script["after"]).exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    if number := script.pop("signal", None):
        os.kill(os.getpid(), number)


def audit(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith(script["before_rename"]):
        send_signal()


def example(self, step, row):
    if "rows" in script:
        with open(script["rows"], "a") as file:
            file.write(f"{step} {row}\n")
    if step == script.get("before_batch"):
        send_signal()
    return draw(self, step, row)


if script.get("slices"):  # each process is one, as each machine of GPUs is
    _jax.Device.slice_index = property(lambda device: device.process_index)
if "moments" in script:
    import preemptions

    preemptions.install(script["moments"])
Batches.example = example  # by its own name, so that a worker process finds the real one
if "before_rename" in script:
    sys.addaudithook(audit)
main()
