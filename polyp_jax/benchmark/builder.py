"""`build`: from a data set to a benchmark folder."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jax
import numpy as np
from etils import epath

from polyp_jax import __version__
from polyp_jax.benchmark.draws import Recipe
from polyp_jax.benchmark.folder import BenchmarkFolder
from polyp_jax.benchmark.samples import make_samples
from polyp_jax.benchmark.variants import Variants, choose_recipes
from polyp_jax.data.view_masks import check_views, read_view
from polyp_jax.editing.change import Method
from polyp_jax.editing.editor import METHOD_VERSION, Editor, Precision, editor_for
from polyp_jax.editing.scene import Scene
from polyp_jax.editing.turns import as_finished, once, side_by_side, threads_for
from polyp_jax.runtime.hosts import check_hosts_agree, check_shared, detect_lost_hosts, is_primary_host, sync_errors
from polyp_jax.runtime.locks import locked
from polyp_jax.runtime.memory import share_gpu_memory
from polyp_jax.weights.folder import Folder
from polyp_metrics.errors import InputError
from polyp_metrics.formats.datasets import Frame, find_frames, read_pair
from polyp_metrics.formats.images import write_png
from polyp_metrics.interop.numbers import plain_numbers
from polyp_metrics.storage.manifest import Manifest, Sample, Settings, Source, read_manifest

OnProgress = Callable[[str, int, int], None]  # what is being done, how much is done, and how much there is

_FULL_HD = 1920 * 1080  # larger frames get fewer threads, so that they take no more memory


@plain_numbers
def build(
    data: Folder,
    out: Folder,
    *,
    variants: Variants | None = None,
    suite: str | None = None,
    limit: int | None = None,
    seed: int = 0,
    model: Folder | Editor | None = None,
    editor: str | Method | None = None,
    precision: Precision | None = None,
    view: Folder | None = None,
    checks: bool = True,
    notes: Sequence[str] = (),
    progress: OnProgress = lambda *_: None,
) -> Manifest:
    """Edit the first `limit` frames of `data` into each variant. Calling it again continues where it stopped.

    `suite` is `paper` or `full`, and `variants` are added to it: names, functions, folders or recipes of your own.
    With neither, the suite is `paper`. `model` is a model folder or an `Editor`; None is the bundled model.
    `editor` is a method of `Editor`, by name or as an object; None is `diffusion`.
    `precision` is that of its networks: `float32`, which is the default, or `bfloat16`.
    `view` is a mask of the field of view for every frame, or a folder with masks for some.
    With `checks=False`, an edit is kept however it looks. `notes` are shown in every report.

    After `jax.distributed.initialize`, each process takes its share of the frames, and all must see `out`.
    """
    share_gpu_memory()
    with detect_lost_hosts(), ExitStack() as held:
        with sync_errors():
            if limit is not None and limit < 1:
                raise InputError(f"the limit must be at least 1, and is {limit}")
            frames, views = find_frames(Path(data)), None if view is None else Path(view)
            check_views(views, [frame.id for frame in frames])
            recipes = choose_recipes(variants, suite, frames)
            notes = [*notes, *(note for recipe in recipes.values() for note in recipe.notes)]
            frames, chosen = frames[:limit], editor_for(model, editor, precision)
            sources = tuple(side_by_side(partial(describe_frame, views=views), frames))
        settings = Settings(seed, chosen.model_hash, METHOD_VERSION, checks, chosen.name)
        wanted = {name: recipe.variant for name, recipe in recipes.items()}
        all_notes, made_by = (*notes, *chosen.notes), f"polyp-jax {__version__}"
        plan = Manifest(settings, tuple(wanted), sources, (), False, all_notes, made_by, definitions=wanted)
        check_hosts_agree(plan, "their frames, model or options")
        folder = BenchmarkFolder(Path(out), plan)
        with sync_errors():
            if is_primary_host():
                held.enter_context(locked(folder.bench))
                folder.open()
        check_shared(epath.Path(folder.bench))
        with sync_errors():
            done = folder.finished()
            jobs = [
                _Job(frame, views, [v for v in (wanted if source.polyps else ("real",)) if (frame.id, v) not in done])
                for frame, source in zip(frames, sources, strict=True)
            ]
            own = jobs[jax.process_index() :: jax.process_count()]
            largest = max(_FULL_HD, *(source.width * source.height for source in sources))
            threads = max(2, threads_for(chosen.batch_size) * _FULL_HD // largest)
            _run_jobs(own, partial(_make, chosen, recipes, folder), threads, folder, progress)
        with sync_errors():
            if is_primary_host():
                folder.close()
    return read_manifest(folder.bench)


@dataclass(frozen=True)
class _Job:
    frame: Frame
    views: Path | None
    variants: list[str]  # those still to make


@dataclass(frozen=True)
class _Task:
    """One variant of a frame. The frame's tasks share `read`, so its scene is freed with the last of them."""

    job: _Job
    variant: str
    read: dict[Hashable, Future[Scene]]


def read_scene(frame: Frame, views: Path | None) -> Scene:
    image, mask = read_pair(frame)
    view = read_view(views, frame.id, mask.shape)
    try:
        scene = Scene(image, mask, view)
    except InputError as error:
        raise InputError(f"{frame.mask}: {error}") from error
    for array in (scene.image, scene.mask, scene.view):
        array.flags.writeable = False  # All variants are made from them, so no recipe may paint on them.
    return scene


def describe_frame(frame: Frame, views: Path | None) -> Source:
    if re.search(r"[\\\ud800-\udfff]", f"{frame.id}{frame.dataset}"):
        raise InputError(f"{str(frame.image)!r}: the name holds a backslash, or bytes that are not UTF-8; rename it")
    scene = read_scene(frame, views)
    masks = [scene.mask, scene.view] if scene.view_is_given else [scene.mask]
    digest = hashlib.sha256(scene.image.tobytes() + np.packbits(masks).tobytes()).hexdigest()
    (height, width), polyps = scene.mask.shape, scene.polyps
    share, cut = float(scene.mask.mean()), any(polyp.cut for polyp in polyps)
    return Source(frame.id, frame.dataset, frame.image.name, digest, width, height, len(polyps), share, cut)


def _run_jobs(
    jobs: Sequence[_Job], make: Callable[[_Task], Sample], threads: int, folder: BenchmarkFolder, progress: OnProgress
) -> None:
    """Make the samples side by side, and record each frame when its last one is written."""
    left, made = {job.frame.id: job for job in jobs if job.variants}, defaultdict[str, list[Sample]](list)
    progress("editing", len(jobs) - len(left), len(jobs))
    with closing(as_finished(make, _tasks(jobs), threads)) as samples:
        for _, sample in samples:
            made[sample.id].append(sample)
            if len(made[sample.id]) == len(left[sample.id].variants):
                folder.record(made.pop(sample.id))
                del left[sample.id]
                progress("editing", len(jobs) - len(left), len(jobs))


def _tasks(jobs: Sequence[_Job]) -> Iterator[_Task]:
    for job in jobs:
        read: dict[Hashable, Future[Scene]] = {}
        yield from (_Task(job, variant, read) for variant in job.variants)


def _make(editor: Editor, recipes: Mapping[str, Recipe], folder: BenchmarkFolder, task: _Task) -> Sample:
    scene = once(task.read, None, partial(_prepared_scene, task.job))
    [(sample, edit)] = make_samples(editor, recipes[task.variant], [(task.job.frame, scene)], folder.plan.settings)
    if edit:
        arrays = edit.image, edit.mask, np.zeros_like(edit.mask) if edit.hole is None else edit.hole
        for path, array in zip(folder.files(sample), arrays, strict=False):
            write_png(path, array)
    return sample


def _prepared_scene(job: _Job) -> Scene:
    """What every edit needs is worked out here, where the other edits wait for it without holding a core."""
    scene = read_scene(job.frame, job.views)
    if job.variants != ["real"]:
        _ = scene.borderless
    return scene
