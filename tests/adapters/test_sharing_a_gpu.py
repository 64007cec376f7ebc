"""No GPU is needed: these tests read what JAX and ONNX Runtime are told."""

import sys
from unittest.mock import Mock

import pytest
from jaxlib.xla_client import generate_pjrt_gpu_plugin_options

from polyp_jax import Editor, load_segmenter

PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"


@pytest.mark.parametrize("start", [lambda: Editor(method="warp"), lambda: load_segmenter(abs)])
def test_jax_takes_gpu_memory_as_it_needs_it_unless_the_user_has_chosen(start, monkeypatch):
    monkeypatch.setenv(PREALLOCATE, "true")
    start()
    assert generate_pjrt_gpu_plugin_options()["preallocate"]
    monkeypatch.delenv(PREALLOCATE)
    start()
    assert not generate_pjrt_gpu_plugin_options()["preallocate"]


@pytest.mark.parametrize(
    ("installed", "chosen"),
    [("Tensorrt CUDA CPU", "CUDA CPU"), ("MIGraphX CPU", "MIGraphX CPU"), ("Azure CPU", "CPU")],
)
def test_onnx_runs_on_a_gpu_if_a_provider_for_one_is_installed(installed, chosen, tmp_path, monkeypatch):
    runtime, frame = Mock(__spec__=Mock()), Mock(type="tensor(float)", shape=[1, 3, 8, 8])
    runtime.get_available_providers.return_value = [f"{name}ExecutionProvider" for name in installed.split()]
    runtime.InferenceSession.return_value.get_inputs.return_value = [frame]
    monkeypatch.setitem(sys.modules, "onnxruntime", runtime)
    (tmp_path / "net.onnx").touch()
    load_segmenter(tmp_path / "net.onnx", normalise="unit", output="logits")
    assert runtime.InferenceSession.call_args.kwargs["providers"] == [f"{n}ExecutionProvider" for n in chosen.split()]
    assert runtime.preload_dlls.called == ("CUDA" in chosen)


def test_an_editor_says_where_it_runs_and_warns_of_an_unused_gpu(random_model, monkeypatch, caplog):
    monkeypatch.setattr("polyp_jax.editing.editor.unused_accelerator", lambda: "there is a GPU")
    assert "no JAX device" in Editor(method="warp").describe() and not caplog.text
    assert Editor(random_model, precision="bfloat16").describe().startswith("Editing on the CPU, in bfloat16")
    assert "warning: there is a GPU" in caplog.text
