"""What an earlier release offered or wrote still works."""

import importlib
import inspect
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import typer

import polyp_jax.cli
import polyp_metrics.cli
from polyp_jax import Editor, predict, score_review, train
from polyp_jax.weights.folder import STAGES, read_weights
from polyp_metrics import InputError, read_result, score_robustness
from polyp_metrics.formats.images import read_map

STORED = Path(__file__).parent / "stored"
PACKAGES = ["polyp_jax", "polyp_metrics"]
PACKAGES += [f"polyp_metrics.{name}" for name in ("detection", "quality", "robustness", "segmentation", "tracking")]
SHOWN_IN_THE_MANUAL = {
    "polyp_jax.weights.convert": ["export_diffusers", "import_diffusers"],
    "polyp_jax.training.hosts": ["join_hosts"],
    "polyp_jax.training.planning": ["plan"],
}
FOR_OUR_OWN_USE = {"Editor": {"backgrounds", "deliver", "place"}}
FOR_OUR_OWN_USE["Annotations"] = {"checked", "in_frame_order", "refuse", "require", "take"}


def calls(name, thing):
    """A line for the name, and one for each parameter, with its position if it has one."""
    yield name
    if not callable(thing) or thing is InputError or name.endswith(".Annotations"):
        return
    parameters = [each for each in inspect.signature(thing).parameters.values() if each.name != "self"]
    for position, each in enumerate(parameters):
        place = f" at {position}" if each.kind is each.POSITIONAL_OR_KEYWORD else ""
        yield f"{name}({each.name}{'' if each.default is each.empty else '='}){place}"


def flags(name, command):
    yield name
    for word, inner in getattr(command, "commands", {}).items():
        yield from flags(f"{name} {word}", inner)
    for each in command.params:
        words = [each.metavar] if each.param_type_name == "argument" else [*each.opts, *each.secondary_opts]
        yield from (f"{name} {word}" for word in words)


def public_api():
    modules = {name: importlib.import_module(name).__all__ for name in PACKAGES} | SHOWN_IN_THE_MANUAL
    for module, names in modules.items():
        for name in names:
            yield from calls(f"{module}.{name}", thing := getattr(importlib.import_module(module), name))
            for member in vars(thing) if inspect.isclass(thing) else ():
                public = not member.startswith("_") and member not in FOR_OUR_OWN_USE.get(name, ())
                if public and inspect.isroutine(getattr(thing, member)):
                    yield from calls(f"{module}.{name}.{member}", getattr(thing, member))
    for name, app in (("polyp-jax", polyp_jax.cli.app), ("polyp-metrics", polyp_metrics.cli.app)):
        yield from flags(name, typer.main.get_command(app))


def test_the_public_api_is_the_listed_one():
    listed, offered = set((STORED / "api.txt").read_text().splitlines()), set(public_api())
    assert not listed - offered, "a release offered these, so they must stay"
    assert not offered - listed, "add these to api.txt, if they are meant to last"


@pytest.fixture(params=sorted(path.name for path in STORED.iterdir() if path.is_dir()))
def stored(request, tmp_path):
    return shutil.copytree(STORED / request.param, tmp_path / "stored")


def test_a_stored_model_gives_its_stored_predictions(stored):
    assert [read_weights(stored / "model", stage).steps for stage in STAGES] == [20] * 5
    manifest = json.loads((stored / "run/benchmark/manifest.json").read_text())
    assert Editor(stored / "model").model_hash == manifest["settings"]["model_hash"]
    (path := stored / "run/predictions/model/size-20/synthetic-1.png").rename(stored / "before.png")
    predict(stored / "run/benchmark", stored / "run/predictions/model", segmenter=stored / "model")
    np.testing.assert_allclose(read_map(path).astype(int), read_map(stored / "before.png"), atol=1)


def test_a_stored_checkpoint_trains_on(stored):
    before, reports = read_weights(stored / "model", "autoencoder"), []
    config = json.loads((stored / "model/config.json").read_text())
    config["stages"] = {"autoencoder": config["stages"]["autoencoder"]}  # or the denoisers would hold it still
    (stored / "model/config.json").write_text(json.dumps(config))
    for stage in STAGES[1:]:
        (stored / f"model/{stage}.safetensors").unlink()
    train("autoencoder", stored / "frames", stored / "model", preset="tiny", steps=21, progress=reports.append)
    assert [report.step for report in reports] == [20, 21]
    for name, array in read_weights(stored / "model", "autoencoder").arrays.items():
        np.testing.assert_allclose(array, before.arrays[name], atol=0.01)


def test_a_stored_benchmark_gives_its_stored_result_less_what_its_votes_reject(stored):
    before = read_result(str(stored / "run/report.json")).groups["model"]
    now = score_robustness(stored / "run/benchmark", {"model": stored / "run/predictions/model"}).scores.groups["model"]
    assert (before["sham"]["n"], now["sham"]["n"]) == (2, 1)
    for variant in ("real", "healthy", "control", "size-20"):
        for key in ("n", "dice", "fpr", "drop", "net_drop"):
            assert now[variant][key] == pytest.approx(before[variant][key])
    judged = score_review(stored / "run/benchmark").summary
    assert (judged["real"]["judged_real"], judged["edited"]["judged_real"]) == (0, 1)


OPENERS = {
    "model/config.json": lambda at: Editor(at / "model"),
    "model/training/autoencoder/run.json": lambda at: train("autoencoder", at / "frames", at / "model", preset="tiny"),
    "run/benchmark/manifest.json": lambda at: score_review(at / "run/benchmark"),
    "run/benchmark/review/blind-*.json": lambda at: score_review(at / "run/benchmark"),
    "run/predictions/model/predictions.json": lambda at: predict(at / "run/benchmark", at / "run/predictions/model"),
    "run/report.json": lambda at: read_result(at / "run/report.json"),
}


@pytest.mark.parametrize("pattern", OPENERS)
def test_a_file_from_a_newer_release_says_to_upgrade(stored, pattern):
    [path] = stored.glob(pattern)
    path.write_text(json.dumps({"version": 999, "schema": 999, "all else": "has changed"}))
    with pytest.raises(InputError, match=f"{path.name}: .*999.*newer.*upgrade"):
        OPENERS[pattern](stored)
