"""Meshes of stand-in devices, and what is said about the real ones."""

import inspect
from dataclasses import dataclass, field

import jax
import pytest

from polyp_jax.runtime import devices
from polyp_jax.runtime.hosts import join_hosts
from polyp_jax.training import planning
from polyp_jax.training.mesh import make_mesh
from polyp_metrics.errors import InputError

LARGE = 387_245_827


@dataclass(frozen=True)
class StandIn:
    id: int
    slice_index: int
    process_index: int
    platform: str = "gpu"
    device_kind: str = "NVIDIA H200"
    coords: tuple = ()
    core_on_chip: int = 0
    client: object = field(default=None, compare=False)


def gpus(machines, each):
    """One process for each, with the machines mixed up, as JAX may list them."""
    return [StandIn(index, index % machines, index) for index in range(machines * each)]


def tpus(slices, side, kind="TPU v5 lite", depth=1):
    places = [(x, y, z) for z in range(depth) for y in range(side) for x in range(side)]
    return [
        StandIn(1000 * part + index, part, part, "tpu", kind, place)
        for part in range(slices)
        for index, place in enumerate(places)
    ]


@pytest.mark.parametrize(
    ("layout", "parameters", "given", "shape"),
    [
        ("auto", LARGE, gpus(2, 8), (2, 8)),
        ("auto", LARGE, gpus(2, 4), (2, 4)),
        ("auto", LARGE, gpus(3, 6), (9, 2)),
        ("auto", LARGE, gpus(8, 1), (8, 1)),
        ("auto", 1000, gpus(2, 4), (8, 1)),
        ("fsdp", 1000, gpus(2, 4), (2, 4)),
        ("data", LARGE, gpus(2, 4), (8, 1)),
        ("4x2", LARGE, gpus(2, 4), (4, 2)),
        ("auto", LARGE, tpus(2, 4), (4, 8)),
        ("auto", LARGE, tpus(2, 16), (64, 8)),
        ("auto", LARGE, tpus(1, 4, "TPU v6 lite"), (2, 8)),
        ("auto", LARGE, tpus(1, 16, "TPU v6 lite"), (32, 8)),
        ("auto", LARGE, tpus(1, 4, "TPU v4", depth=4), (8, 8)),
        ("auto", LARGE, tpus(2, 4, "TPU v5", depth=4), (16, 8)),
        ("fsdp", LARGE, tpus(4, 2), (4, 4)),
    ],
)
def test_each_copy_of_the_state_lies_inside_one_slice(layout, parameters, given, shape):
    mesh = make_mesh(layout, parameters, given)
    assert dict(mesh.shape) == {"data": shape[0], "fsdp": shape[1]}
    assert sorted(each.id for each in mesh.devices.flat) == sorted(each.id for each in given)
    slices = [{each.slice_index for each in copy} for copy in mesh.devices]
    assert all(len(each) == 1 for each in slices)
    assert [min(each) for each in slices] == sorted(map(min, slices))


def test_a_copy_across_slices_and_unequal_machines_are_refused():
    with pytest.raises(InputError, match="over several slices or machines, which have 4 devices each; try --mesh 2x4"):
        make_mesh("1x8", LARGE, gpus(2, 4))
    with pytest.raises(InputError, match=r"same number of devices; these have \[4, 3\]"):
        make_mesh("auto", LARGE, gpus(2, 4)[:-1])


def test_a_plan_asks_the_compiler_for_its_slices(monkeypatch):
    class Asked(Exception):
        pass

    def describe(*given, **options):
        raise Asked(given, options)

    monkeypatch.setattr(planning, "find_spec", lambda _: True)
    monkeypatch.setattr(planning.os, "environ", {})
    monkeypatch.setattr(planning.topologies, "get_topology_desc", describe)
    with pytest.raises(Asked) as asked:
        planning.plan("v5e:4x4", slices=2)
    assert asked.value.args == (("v5e:4x4", "tpu"), {"num_slices": 2})


def test_a_process_takes_the_gpus_that_it_is_given(monkeypatch):
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda *given, **options: calls.append(options))
    join_hosts("auto", local_device_ids=[3])
    join_hosts("127.0.0.1:1", 2, 1, [0, 1])
    assert [each["local_device_ids"] for each in calls] == [[3], [0, 1]]
    with pytest.raises(InputError, match="goes with --coordinator"):
        join_hosts(None, local_device_ids=[0])


def test_the_devices_are_described_and_have_their_makers_peak(monkeypatch):
    assert devices.describe_devices() == "the CPU"
    for name, value in {
        "devices": gpus(2, 8),
        "local_devices": gpus(1, 1),
        "process_count": 16,
        "device_count": 16,
    }.items():
        monkeypatch.setattr(jax, name, lambda value=value: value)
    assert devices.describe_devices() == "16 x NVIDIA H200, in 2 slices and 16 processes"
    assert inspect.unwrap(devices.peak_flops)("bfloat16") == 16 * 989e12


def test_a_gpu_that_jax_missed_gets_a_warning_unless_it_was_hidden(monkeypatch, tmp_path):
    monkeypatch.setattr(devices, "_DEVICE_FILES", {tmp_path / "driver": ("an NVIDIA GPU", "cuda")})
    monkeypatch.setattr(type(jax.config), "values", {"jax_platforms": None})
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert devices.unused_accelerator() is None
    (tmp_path / "driver").touch()
    assert "has an NVIDIA GPU, but JAX is running on the CPU" in devices.unused_accelerator()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert devices.unused_accelerator() is None
