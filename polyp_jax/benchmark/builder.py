"""`build`: from a data set to a benchmark folder."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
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
from polyp_jax.editing.editor import METHOD_VERSION, Editor, editor_for
from polyp_jax.editing.scene import Scene
from polyp_jax.runtime.hosts import check_hosts_agree, check_shared, detect_lost_hosts, is_primary_host, sync_errors
from polyp_jax.runtime.locks import locked
from polyp_jax.weights.folder import Folder
from polyp_metrics.errors import InputError
from polyp_metrics.formats.datasets import Frame, find_frames, read_pair
from polyp_metrics.formats.images import write_png
from polyp_metrics.storage.manifest import Manifest, Settings, Source, read_manifest

OnProgress = Callable[[str, int, int], None]  # what is being done, how much is done, and how much there is

_CHUNKS_IN_FLIGHT = 2  # one is composited and written while the other is denoised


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
    view: Folder | None = None,
    checks: bool = True,
    notes: Sequence[str] = (),
    progress: OnProgress = lambda *_: None,
) -> Manifest:
    """Edit the first `limit` frames of `data` into each variant. Calling it again continues where it stopped.

    `suite` is `paper` or `full`, and `variants` are added to it: names, functions, folders or recipes of your own.
    With neither, the suite is `paper`. `model` is a model folder or an `Editor`; None is the bundled model.
    `editor` is a method of `Editor`, by name or as an object; None is `diffusion`.
    `view` is a mask of the field of view for every frame, or a folder with masks for some.
    With `checks=False`, an edit is kept however it looks. `notes` are shown in every report.

    After `jax.distributed.initialize`, each process takes its share of the frames, and all must see `out`.
    """
    with detect_lost_hosts(), ExitStack() as held:
        with sync_errors():
            if limit is not None and limit < 1:
                raise InputError(f"the limit must be at least 1, and is {limit}")
            frames, views = find_frames(Path(data)), None if view is None else Path(view)
            check_views(views, [frame.id for frame in frames])
            recipes = choose_recipes(variants, suite, frames)
            notes = [*notes, *(note for recipe in recipes.values() for note in recipe.notes)]
            frames, chosen = frames[:limit], editor_for(model, editor)
            with ThreadPoolExecutor(4) as pool:
                sources = tuple(pool.map(lambda frame: _describe(frame, views), frames))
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
            _run_jobs(own, partial(_make, chosen, recipes, folder), chosen.batch_size, progress)
        with sync_errors():
            if is_primary_host():
                folder.close()
    return read_manifest(folder.bench)


@dataclass(frozen=True)
class _Job:
    frame: Frame
    views: Path | None
    variants: list[str]  # those still to make


def _read_scene(frame: Frame, views: Path | None) -> Scene:
    image, mask = read_pair(frame)
    view = read_view(views, frame.id, mask.shape)
    try:
        scene = Scene(image, mask, view)
    except InputError as error:
        raise InputError(f"{frame.mask}: {error}") from error
    for array in (scene.image, scene.mask, scene.view):
        array.flags.writeable = False  # All variants are made from them, so no recipe may paint on them.
    return scene


def _describe(frame: Frame, views: Path | None) -> Source:
    if re.search(r"[\\\ud800-\udfff]", f"{frame.id}{frame.dataset}"):
        raise InputError(f"{str(frame.image)!r}: the name holds a backslash, or bytes that are not UTF-8; rename it")
    scene = _read_scene(frame, views)
    masks = [scene.mask, scene.view] if scene.view_is_given else [scene.mask]
    digest = hashlib.sha256(scene.image.tobytes() + np.packbits(masks).tobytes()).hexdigest()
    (height, width), polyps = scene.mask.shape, scene.polyps
    share, cut = float(scene.mask.mean()), any(polyp.cut for polyp in polyps)
    return Source(frame.id, frame.dataset, frame.image.name, digest, width, height, len(polyps), share, cut)


def _run_jobs(jobs: Sequence[_Job], make: Callable[[Sequence[_Job]], None], size: int, progress: OnProgress) -> None:
    """Call `make` on chunks of this `size`."""
    left = [job for job in jobs if job.variants]
    chunks = [left[first : first + size] for first in range(0, len(left), size)]
    done = len(jobs) - len(left)
    progress("editing", done, len(jobs))
    pool = ThreadPoolExecutor(_CHUNKS_IN_FLIGHT)
    try:
        for chunk, _ in zip(chunks, pool.map(make, chunks), strict=True):
            done += len(chunk)
            progress("editing", done, len(jobs))
    finally:
        pool.shutdown(cancel_futures=True)


def _make(editor: Editor, recipes: Mapping[str, Recipe], folder: BenchmarkFolder, jobs: Sequence[_Job]) -> None:
    """One variant at a time, for all the frames that want it."""
    scenes, samples = [_read_scene(job.frame, job.views) for job in jobs], []
    for name, recipe in recipes.items():
        frames = [(job.frame, scene) for job, scene in zip(jobs, scenes, strict=True) if name in job.variants]
        for sample, edit in make_samples(editor, recipe, frames, folder.plan.settings):
            if edit:
                arrays = edit.image, edit.mask, np.zeros_like(edit.mask) if edit.hole is None else edit.hole
                for path, array in zip(folder.files(sample), arrays, strict=False):
                    write_png(path, array)
            samples.append(sample)
    folder.record(samples)
