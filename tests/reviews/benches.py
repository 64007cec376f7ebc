"""Small benchmarks to review, and ballots as the first release wrote them."""

import hashlib
import json

import numpy as np

from polyp_metrics.formats.images import write_png
from polyp_metrics.storage.manifest import Manifest, Sample, Settings, Source, image_path, mask_path, write_manifest
from polyp_metrics.storage.variants import LADDER_VARIANTS, PAPER_VARIANTS

SETTINGS, VARIANTS = Settings(0, "abc", 1), ("real", "healthy", "size-20")
COMPOSED, DECOMPOSED = "Jos\u00e9", "Jose\u0301"


def manifest_of(count, variants=VARIANTS):
    sources = tuple(Source(f"<b>f{i}", "set", f"f{i}.png", f"hash{i}", 50, 40, 1, 0.1, False) for i in range(count))
    samples = tuple(Sample(source.id, variant, 0) for source in sources for variant in variants)
    definitions = {name: (PAPER_VARIANTS | LADDER_VARIANTS)[name] for name in variants}
    return Manifest(SETTINGS, variants, sources, samples, True, definitions=definitions)


def write_bench(folder, manifest):
    """Real frames are noise and edits are flat, so that their files differ greatly in length."""
    rng = np.random.default_rng(0)
    for sample in manifest.samples:
        pixels = rng.integers(256 if sample.variant == "real" else 1, size=(40, 50, 3), dtype=np.uint8)
        write_png(image_path(folder, sample.variant, sample.id), pixels)
        write_png(mask_path(folder, sample.variant, sample.id), np.pad(np.ones((20, 30), bool), 10))
    write_manifest(folder, manifest)
    return folder


def old_ballot(bench, rater, votes, mode="blind", seed=0):
    """Each vote is a frame's number, a variant and an answer."""
    votes = [{"id": f"<b>f{number}", "variant": variant, "answer": answer} for number, variant, answer in votes]
    settings = {"seed": seed, "model_hash": "abc", "method": 1, "checks": True}
    (bench / "review").mkdir(exist_ok=True)
    path = bench / f"review/{mode}-{hashlib.sha256(rater.casefold().encode()).hexdigest()[:16]}.json"
    path.write_text(json.dumps({"rater": rater, "mode": mode, "settings": settings, "votes": votes, "version": 1}))
    return path


def stored(bench, rater="A"):
    """The answers in the files that bear exactly this name."""
    ballots = [json.loads(path.read_bytes()) for path in sorted(bench.glob("review/*.json"))]
    return [vote["answer"] for ballot in ballots if ballot["rater"] == rater for vote in ballot["votes"]]
