"""What an earlier release offered or wrote still works."""

import importlib
import inspect
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import typer
from etils import epath

import polyp_jax.cli
import polyp_metrics.cli
from polyp_jax import Editor, build, predict, score_review, train
from polyp_jax.reviews.panel import Panel
from polyp_jax.training.record import read_record
from polyp_jax.weights.folder import STAGES, read_config, read_weights, write_weights
from polyp_metrics import InputError, read_result, score_robustness, write_report
from polyp_metrics.formats.images import read_frame, read_map, read_mask
from polyp_metrics.storage.manifest import read_manifest

STORED = Path(__file__).parent / "stored"
PACKAGES = ["polyp_jax", "polyp_metrics"]
PACKAGES += [f"polyp_metrics.{name}" for name in ("detection", "quality", "robustness", "segmentation", "tracking")]
SHOWN_IN_THE_MANUAL = {
    "polyp_jax.weights.convert": ["export_diffusers", "import_diffusers"],
    "polyp_jax.training.hosts": ["join_hosts"],
    "polyp_jax.training.planning": ["plan"],
}
FOR_OUR_OWN_USE = {"Editor": {"describe", "make"}}
FOR_OUR_OWN_USE["Annotations"] = {"checked", "in_frame_order", "refuse", "require", "take"}


def calls(name, thing):
    """A line for the name, and one for each parameter, with its position if it has one."""
    yield name
    if not callable(thing) or thing in (InputError, polyp_jax.CannotEdit) or name.endswith(".Annotations"):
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


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED / "1", tmp_path / "stored")


def version_of(path):
    return json.loads(path.read_text())["version"]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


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
    assert [version_of(stored / "model" / name) for name in ("config.json", "training/autoencoder/run.json")] == [2, 2]


@pytest.mark.parametrize("method", ["diffusion", "paper"])
def test_a_first_release_model_still_edits(stored, method):
    editor, before = Editor(stored / "model", method=method), contents(stored)
    image, mask = (
        read_frame(stored / "frames/images/synthetic-0.png"),
        read_mask(stored / "frames/masks/synthetic-0.png"),
    )
    for request, area in (({"remove": True}, 0), ({"scale": 0.5}, 0.25), ({"shift": (0.1, 0.1)}, 1)):
        edit = editor.edit(image, mask, **request)
        assert edit.mask.sum() / mask.sum() == pytest.approx(area, abs=0.05)
        assert (edit.image != image).any(-1)[mask].mean() > 0.5
        assert not edit.image[~image.any(-1)].any()
    assert contents(stored) == before


def test_a_result_still_has_the_first_releases_attributes(stored):
    result = score_robustness(stored / "run/benchmark", {"model": stored / "run/predictions/model"})
    assert result.manifest.variants[:2] == ("real", "healthy")
    counts = result.pixels["model"]["real"]["synthetic-0"]
    tp, fp, fn, tn = counts.tp, counts.fp, counts.fn, counts.tn
    assert (counts.dice, counts.iou, counts.fpr) == (2 * tp / (2 * tp + fp + fn), tp / (tp + fp + fn), fp / (fp + tn))


def test_writing_into_a_first_release_model_raises_its_version_and_keeps_the_rest(stored):
    before = json.loads((stored / "model/config.json").read_text())
    write_weights(stored / "model", "blend", read_weights(stored / "model", "blend"))
    assert json.loads((stored / "model/config.json").read_text()) == before | {"version": 2}


def test_a_first_release_benchmark_is_predicted_reviewed_and_reported_anew(stored):
    bench, manifest = stored / "run/benchmark", (stored / "run/benchmark/manifest.json").read_bytes()
    predict(bench, stored / "maps", segmenter=stored / "model")
    with Panel(bench, "test", "curate") as panel:
        rating = panel.rating("test")
        assert (len(rating.answers), len(rating.samples)) == (2, 8)
        rating.answer(rating.next_open(), "reject")
    page = write_report(score_robustness(bench, {"again": stored / "maps"}), stored / "run").read_text()
    assert "the diffusion editor of the first release" in page
    assert "3 of 8 edits seen, and 2 left out" in page
    assert (bench / "manifest.json").read_bytes() == manifest


@pytest.mark.parametrize(("complete", "advice"), [(True, "still open it"), (False, "release that began it")])
@pytest.mark.parametrize("editor", ["diffusion", "paper", "warp"])
def test_a_first_release_benchmark_is_never_continued_with_other_edits(stored, editor, complete, advice):
    path, model = stored / "run/benchmark/manifest.json", None if editor == "warp" else stored / "model"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"complete": complete}))
    before = contents(stored)
    with pytest.raises(InputError, match=f"built by an earlier release.*{advice}.*another --out"):
        build(stored / "frames", path.parent, model=model, editor=editor, checks=False)
    assert contents(stored) == before


def test_the_files_of_version_2_open_whole(stored):
    shutil.copytree(STORED / "2", stored, dirs_exist_ok=True)
    background = read_config(stored / "model").stages.background
    assert (background.sampling_steps, background.first_guess) == (4, "folds")
    assert Editor(stored / "model").model_hash != read_manifest(stored / "run/benchmark").settings.model_hash
    settings = read_record(epath.Path(stored / "model/training/background")).settings
    assert (settings.structure, settings.network) == (10, background)
    bench, before = stored / "warp/benchmark", read_result(stored / "warp/report.json")
    predict(bench, stored / "warp/predictions/model", segmenter=stored / "model")
    now = score_robustness(bench, {"model": stored / "warp/predictions/model"}).scores
    assert now.details["provenance"]["benchmark"] == before.details["provenance"]["benchmark"]
    assert (read_manifest(bench).settings.editor, now.groups["model"]["healthy"]["n"]) == ("warp", 0)
    assert now.groups["model"]["size-20"]["drop"] == pytest.approx(before.groups["model"]["size-20"]["drop"])
    with Panel(bench, "test", "curate") as panel:
        assert (len(panel.rating("test").answers), panel.rating("test").next_open()) == (1, None)


def test_a_new_benchmark_has_version_2(stored):
    build(stored / "frames", stored / "new", editor="warp", variants="real")
    assert version_of(stored / "new/manifest.json") == 2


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
