import json
import subprocess
import sys
from importlib.util import find_spec

import jax
import jax.numpy as jnp
import pytest

from polyp_jax.training.flops import count_flops
from polyp_jax.training.planning import plan
from polyp_metrics.errors import InputError

needs_compiler = pytest.mark.skipif(find_spec("libtpu") is None, reason="needs the `tpu` extra")


def planned(tmp_path, *options):
    command = [sys.executable, "-m", "polyp_jax", "plan", *options, "--json", tmp_path / "plan.json"]
    return subprocess.check_output(command, text=True), json.loads((tmp_path / "plan.json").read_text())


def test_flops_are_counted_through_loops_and_the_backward_pass():
    def loss(kernel, pixels):
        layout = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(pixels, kernel, (2, 2), "SAME", dimension_numbers=layout).sum()

    def looped(kernel, batches, matrix):
        return jax.lax.map(lambda pixels: jax.grad(loss, (0, 1))(kernel, pixels), batches), matrix @ matrix.T

    shapes = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in [(3, 3, 4, 6), (5, 2, 16, 16, 4), (7, 11)]]
    forward = 2 * (2 * 8 * 8 * 6) * (3 * 3 * 4)
    assert count_flops(jax.make_jaxpr(looped)(*shapes).jaxpr) == 5 * 3 * forward + 2 * 7 * 7 * 11


@pytest.mark.parametrize("topology", ["v5e", "2x4", "v5e:0x4", "v5e-8", "v5e:9999x9999"])
def test_a_malformed_topology_is_refused(topology):
    with pytest.raises(InputError, match="as in v5e:2x4"):
        plan(topology)


def test_planning_without_the_compiler_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "libtpu", None)
    with pytest.raises(InputError, match="`tpu` extra"):
        plan("v5e:2x4")


@needs_compiler
@pytest.mark.parametrize("effort", [[], ["--optimise"]])
def test_a_small_step_compiles_for_eight_chips(tmp_path, effort):
    options = "--topology=v5e:2x4", "--preset=tiny", "--stage=autoencoder", "--mesh=fsdp"
    text, figures = planned(tmp_path, *options, *effort)
    assert figures["optimised"] == bool(effort) == ("as in training" in text)
    assert (figures["fits"], figures["mesh"], figures["batch_size"]) == (True, [1, 8], 8)
    assert figures["state_bytes"] == pytest.approx(4 * 4 * figures["parameters"] / 8, rel=0.01)
    assert figures["collectives"]["all-gather"]
    assert "estimate, not measured" in text


@needs_compiler
def test_a_batch_whose_pixels_and_features_pass_a_chips_memory_does_not_fit(tmp_path):
    options = "--topology=v5e:2x4", "--preset=tiny", "--stage=autoencoder", f"--batch-size={2**22}"
    text, figures = planned(tmp_path, *options)
    assert "does not fit" in text
    assert not figures["fits"]
    assert figures["memory_bytes"] > figures["capacity_bytes"] == pytest.approx(16 * 2**30, rel=0.01)


@needs_compiler
@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "batch_size", "fits"),
    [(["v5e:2x4"], 32, True), (["v5e:16x16"], 256, True), (["v5e:2x4", "--batch-size=512"], 512, False)],
)
def test_the_step_of_the_paper_fits_unless_its_batch_is_too_large(tmp_path, options, batch_size, fits):
    text, figures = planned(tmp_path, "--preset=paper", "--topology", *options)
    assert (figures["parameters"], figures["batch_size"], figures["fits"]) == (387_245_827, batch_size, fits)
    assert (figures["memory_bytes"] < 16 * 2**30) == fits
    assert ("does not fit" in text) != fits
