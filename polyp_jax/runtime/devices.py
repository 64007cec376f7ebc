"""Which devices JAX computes on, how fast they can be, and whether it has missed an accelerator."""

import os
import time
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

# The makers' figures for dense bfloat16, in TFLOP/s. The first name that a device's kind starts with counts.
_PEAK_TFLOPS = {
    "TPU v4": 275,
    "TPU v5 lite": 197,
    "TPU v5e": 197,
    "TPU v5": 459,
    "TPU v6": 918,
    "NVIDIA A100": 312,
    "NVIDIA H100 80GB HBM3": 989,
    "NVIDIA H200 NVL": 835,
    "NVIDIA H200": 989,
}
# The file that each driver makes, what it stands for, and the extra that brings JAX's runtime for it.
_DEVICE_FILES = {"/dev/nvidiactl": ("an NVIDIA GPU", "cuda"), "/dev/accel0": ("a TPU", "tpu")}


def slices_of(devices: Sequence[Any]) -> Counter[int]:
    """The number of devices in each slice: a TPU slice, or the GPUs that share a fast link, usually one machine's."""
    return Counter(getattr(device, "slice_index", 0) for device in devices)


def describe_devices() -> str:
    """Such as "16 x NVIDIA H200, in 2 slices and 16 processes"."""
    devices = jax.devices()
    kind = "the CPU" if devices[0].platform == "cpu" else devices[0].device_kind
    groups = {"slices": len(slices_of(devices)), "processes": jax.process_count()}
    spread = " and ".join(f"{count} {name}" for name, count in groups.items() if count > 1)
    return (f"{len(devices)} x {kind.removeprefix('the ')}" if len(devices) > 1 else kind) + (
        spread and f", in {spread}"
    )


def unused_accelerator() -> str | None:
    """A warning, if this machine has an accelerator and JAX is on the CPU though nobody asked for that."""
    asked = jax.config.values["jax_platforms"] == "cpu" or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    for path, (device, extra) in _DEVICE_FILES.items():
        if not asked and Path(path).exists() and jax.default_backend() == "cpu":
            return (
                f"this machine has {device}, but JAX is running on the CPU. Install polyp-jax with its `{extra}` "
                "extra, or set JAX_PLATFORMS=cpu if the CPU is what you want"
            )
    return None


@cache
def peak_flops(precision: str) -> float:
    """Of all devices together: the maker's figure if it is known, or else the rate of a large matrix product."""
    device = jax.local_devices()[0]
    if listed := [rate for name, rate in _PEAK_TFLOPS.items() if device.device_kind.startswith(name)]:
        return listed[0] * 1e12 * jax.device_count()
    on_cpu = device.platform == "cpu"  # all the CPU devices of a process share its cores
    side = 1024 if on_cpu else 8192
    matrix, seconds = jnp.ones((side, side), precision, device=device), []
    for _ in range(4):
        start = time.perf_counter()
        (matrix @ matrix).block_until_ready()
        seconds.append(time.perf_counter() - start)
    return 2 * side**3 / min(seconds) * (jax.process_count() if on_cpu else jax.device_count())
