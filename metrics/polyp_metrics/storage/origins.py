"""Whether predictions or votes were made on the pictures that a benchmark holds."""

from collections.abc import Mapping
from dataclasses import asdict

from polyp_metrics.storage.manifest import Manifest, Settings
from polyp_metrics.storage.variants import Variant

_LABELS = {"model_hash": "model", "method": "version of the editing method", "checks": "choice of checks"}


def difference(
    manifest: Manifest, settings: Settings, sources: Mapping[str, str], definitions: Mapping[str, Variant]
) -> str | None:
    """The first thing that was otherwise, in words. A benchmark may gain or lack frames and variants."""
    ours = asdict(manifest.settings)
    for name, value in asdict(settings).items():
        if value != ours[name]:
            return f"another {_LABELS.get(name, name)} ({str(value)[:12]}, not {str(ours[name])[:12]})"
    for source in manifest.sources:
        if sources.get(source.id, source.sha256) != source.sha256:
            return f"another frame or mask for {source.id}"
    changed = (name for name, variant in manifest.definitions.items() if definitions.get(name, variant) != variant)
    return next((f"another definition of {name}" for name in changed), None)
