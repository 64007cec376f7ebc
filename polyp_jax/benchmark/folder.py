"""Which samples a benchmark folder already holds, so that a build continues and never mixes settings."""

import hashlib
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from polyp_jax.benchmark.boxes import write_true_boxes
from polyp_jax.runtime.locks import refuse_foreign
from polyp_metrics.errors import InputError
from polyp_metrics.storage.files import write_atomic
from polyp_metrics.storage.manifest import (
    MANIFEST_NAME,
    Manifest,
    Sample,
    hole_path,
    image_path,
    mask_path,
    read_manifest,
    unlisted_folders,
    write_manifest,
)

_SETTING_NAMES = {
    "editor": "editor",  # first, since another editor has another model too
    "seed": "seed",
    "model_hash": "model or way of decoding",
    "checks": "choice of checks",
}


@dataclass(frozen=True)
class BenchmarkFolder:
    """`plan` is the manifest with no samples. Each finished source is recorded in a file of its own until the end."""

    bench: Path
    plan: Manifest

    @property
    def _progress(self) -> Path:
        return self.bench / ".progress"

    def open(self) -> None:
        """A build may add frames and variants to a folder. Any other difference is refused."""
        refuse_foreign(self.bench, MANIFEST_NAME)
        samples: tuple[Sample, ...] = ()
        if (self.bench / MANIFEST_NAME).exists():
            stored = read_manifest(self.bench, unfinished=True)
            self._check_method(stored)
            if conflict := self._conflict(stored):
                raise InputError(
                    f"{self.bench}: was built with {conflict}; repeat that command, or choose another --out"
                )
            if added := sorted(set(unlisted_folders(self.bench, stored)) & set(self.plan.variants)):
                raise InputError(
                    f"{self.bench / added[0]}: was added by hand, and would be overwritten. Move it out of the "
                    "benchmark; to use its frames, then give its path among the --variants"
                )
            samples = stored.samples
        else:
            shutil.rmtree(self._progress, ignore_errors=True)
        write_manifest(self.bench, replace(self.plan, samples=samples, complete=False))

    def finished(self) -> dict[tuple[str, str], Sample]:
        """The samples, by id and variant, that are recorded and whose files are all there."""
        samples = self._recorded(read_manifest(self.bench, unfinished=True))
        return {(sample.id, sample.variant): sample for sample in samples if self._is_whole(sample)}

    def _recorded(self, stored: Manifest) -> list[Sample]:
        samples = list(stored.samples)
        for path in self._progress.glob("*.json"):
            try:
                samples += msgspec.json.decode(path.read_bytes(), type=list[Sample])
            except msgspec.DecodeError:
                continue  # A power cut can leave it empty; its samples are simply made again.
        return samples

    def record(self, samples: list[Sample]) -> None:
        """Call this after the samples' files are written."""
        text = msgspec.json.encode(samples)
        write_atomic(self._progress / f"{hashlib.sha256(text).hexdigest()}.json", text)

    def close(self) -> None:
        done = self.finished()
        wanted = ((source.id, variant) for source in self.plan.sources for variant in self.plan.variants)
        samples = tuple(done[key] for key in wanted if key in done)
        manifest = replace(self.plan, samples=samples, complete=True)
        write_true_boxes(self.bench, manifest)
        write_manifest(self.bench, manifest)
        shutil.rmtree(self._progress, ignore_errors=True)

    def files(self, sample: Sample) -> list[Path]:
        """A kept sample's image and mask, and its hole if that is what is scored."""
        hole = [hole_path] if self.plan.definitions[sample.variant].region == "hole" else []
        return [locate(self.bench, sample.variant, sample.id) for locate in (image_path, mask_path, *hole)]

    def _is_whole(self, sample: Sample) -> bool:
        return sample.verdict == "rejected" or all(path.exists() for path in self.files(sample))

    def _check_method(self, stored: Manifest) -> None:
        """No choice of options gives the pixels of another version, so repeating the command would not help."""
        before, now = stored.settings.method, self.plan.settings.method
        if before == now:
            return
        left = (
            "`polyp-jax predict`, `polyp-jax review` and `polyp-metrics robustness` still open it"
            if stored.complete
            else "Only the release that began it can finish it"
        )
        raise InputError(
            f"{self.bench}: was built by {'an earlier' if before < now else 'a later'} release, whose edits differ "
            f"(version {before} of the editing method, not {now}), so this one cannot continue it. {left}; "
            "to build, choose another --out"
        )

    def _conflict(self, stored: Manifest) -> str | None:
        for name, label in _SETTING_NAMES.items():
            if (before := getattr(stored.settings, name)) != (now := getattr(self.plan.settings, name)):
                return f"another {label} ({str(before)[:12]}, not {str(now)[:12]})"
        if extra := [variant for variant in stored.variants if variant not in self.plan.variants]:
            return f"more variants ({', '.join(extra)})"
        # A function that failed on its first frame can be corrected.
        begun = {sample.variant for sample in self._recorded(stored)}
        if changed := sorted(name for name in begun if stored.definitions[name] != self.plan.definitions[name]):
            return f"another definition of {changed[0]}"
        planned = {source.id: source.sha256 for source in self.plan.sources}
        for source in stored.sources:
            if planned.get(source.id) != source.sha256:
                known = source.id in planned
                return f"another {source.file}, or view of it" if known else f"more frames (such as {source.file})"
        return None
