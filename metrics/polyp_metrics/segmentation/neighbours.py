"""A note on scored frames that look like video, where nothing says which belong together."""

from collections.abc import Sequence

from polyp_metrics.errors import abridge
from polyp_metrics.formats.frames import frames_of_masks
from polyp_metrics.formats.pairing import MaskFiles
from polyp_metrics.formats.sequences import Still, video_notes
from polyp_metrics.segmentation.image import ImageScores
from polyp_metrics.segmentation.summary import Bootstrap


def neighbour_notes(
    pairs: Sequence[MaskFiles], images: Sequence[ImageScores], bootstrap: Bootstrap | None
) -> list[str]:
    """The frames beside the masks are worth reading only if something is resampled."""
    pictures = frames_of_masks([pair.truth for pair in pairs]) if bootstrap else {}
    clusters, stills = bootstrap and bootstrap.clusters, []
    for pair, image in zip(pairs, images, strict=True):
        if not image.clip and (not clusters or clusters[pair.name] == pair.name):
            area = image.pixels.tp + image.pixels.fn
            share = area / max(1, area + image.pixels.fp + image.pixels.tn)
            stills.append(Still(pair.name, pair.group, share, pictures.get(pair.truth)))
    alone = abridge(list(dict.fromkeys(still.dataset for still in stills))) if clusters and stills else ""
    return [f"Frames of {alone} are each a cluster of their own."] * bool(alone) + video_notes(stills)
