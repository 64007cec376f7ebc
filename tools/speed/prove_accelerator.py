"""Show that this machine's GPU or TPU trains, edits and resumes, and how fast. It needs no data and no network.

python tools/speed/prove_accelerator.py            # `paper` in bfloat16, beside diffusers under torch.compile
python tools/speed/prove_accelerator.py --small    # `tiny`, to try the tool on a CPU

A part that does not finish in the time is skipped. Compiled programs are kept, so a second run gets further. The exit
status is 0 if every part passed, 1 if one failed, and 3 if one was skipped. Options that are not listed here go to
bench_torch.py, such as `--train-batch 4` for a smaller GPU.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

CHECKS = ("devices", "attention", "resume")
RACES = ("training", "background", "blend", "boundary")


def run_part(command: list[str], seconds: float) -> str:
    """In a process of its own, which gives the device's memory back and can be ended inside a compiler."""
    if seconds <= 0:
        return "skipped"
    process = subprocess.Popen(command, process_group=0)
    try:
        return "failed" if process.wait(seconds) else "passed"
    except subprocess.TimeoutExpired:
        return "skipped"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # torch.compile has worker processes
        process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--seconds", type=float, default=520, help="for everything (default: %(default)s)")
    parser.add_argument("--only", nargs="+", choices=[*CHECKS[1:], *RACES], default=[*CHECKS[1:], *RACES])
    options, others = parser.parse_known_args()
    deadline, here = time.monotonic() + options.seconds, Path(__file__).parent
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser())
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache / "polyp-jax"))
    size = ["--preset", "tiny"] if options.small else []

    outcomes = {}
    for part in ("devices", *options.only):
        if part in CHECKS:
            arguments = [str(here / "check_device.py"), part, *["--small"] * options.small]
        else:
            arguments = [str(here / "bench_torch.py"), part, "--rows-only", "--rounds", "3", *size, *others]
        outcomes[part] = run_part([sys.executable, *arguments], deadline - time.monotonic())
        if outcomes["devices"] == "failed":
            break
    for outcome in dict.fromkeys(outcomes.values()):
        print(f"{outcome}: {', '.join(part for part, each in outcomes.items() if each == outcome)}")
    raise SystemExit(1 if "failed" in outcomes.values() else 3 * ("skipped" in outcomes.values()))


if __name__ == "__main__":
    main()
