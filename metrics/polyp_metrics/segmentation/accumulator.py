"""Score arrays as they come, from a training loop in any framework."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.mask_reader import MaskReader
from polyp_metrics.formats.prediction_kinds import Kind, are_labels, prediction_from_array
from polyp_metrics.interop.numbers import plain_numbers
from polyp_metrics.segmentation.batches import images_of, listed, map_of_logits, resized
from polyp_metrics.segmentation.classes import at_size, count_classes, merged_notes
from polyp_metrics.segmentation.clips import inner_frames
from polyp_metrics.segmentation.image import ImageScores, score_image
from polyp_metrics.segmentation.protocols import Protocol
from polyp_metrics.segmentation.repeats import Identity, checksum, repeat_notes, repeated
from polyp_metrics.segmentation.summary import Bootstrap, summarise
from polyp_metrics.segmentation.truth import prepare_truth
from polyp_metrics.storage.results import Result


@dataclass(frozen=True)
class _Seen:
    """Low bytes may be a faint map or class ids. Only all predictions together can tell, so both readings are kept."""

    as_map: ImageScores
    as_labels: ImageScores
    kind: Kind
    identity: Identity
    classes: tuple[str, ...]
    resized: bool


@dataclass(frozen=True)
class _Image(ImageScores):
    """One of the two readings. It carries the rest, so that callers may edit the list of images."""

    seen: _Seen = field(kw_only=True, repr=False, compare=False)


def _seen_of(image: ImageScores) -> _Seen:
    """The first release kept only the scores."""
    if isinstance(image, _Image):
        return image.seen
    return _Seen(image, image, Kind.SILENT, Identity(("", ""), "", 0, None), (), False)


class SegmentationAccumulator:
    """Collects each image's scores. It can be pickled, and merged with those of other processes.

    `gt_values` and `pred_values` say what the values of masks mean, as in `1=polyp,255=void`.
    """

    def __init__(
        self, protocol: Protocol | str = "default", *, gt_values: str | None = None, pred_values: str | None = None
    ) -> None:
        self.protocol = Protocol(protocol) if isinstance(protocol, str) else protocol
        self._values = gt_values, pred_values
        self.reset()

    def reset(self) -> None:
        """Forget every image, as at the start of an epoch."""
        self._images: list[ImageScores] = []
        self._truths, self._classes = (
            MaskReader(self._values[0], "gt_values"),
            MaskReader(self._values[1], "pred_values"),
        )
        self._dropped, self._merged = 0, False

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "images" not in state:
            vars(self).update(state)
            return
        SegmentationAccumulator.__init__(self, state["protocol"])  # The first release's pickle.
        self.images = [ImageScores(**vars(image)) for image in state["images"]]

    @property
    def images(self) -> list[ImageScores]:
        """Each image's scores. As in the first release, this is the accumulator's own list."""
        seen = [*map(_seen_of, self._images)]
        labels = are_labels({each.kind for each in seen})
        for k, each in enumerate(seen):
            if each.as_labels is not each.as_map:
                self._images[k] = _Image(**vars(each.as_labels if labels else each.as_map), seen=each)
        return self._images

    @images.setter
    def images(self, images: list[ImageScores]) -> None:
        self._images = images

    def update(
        self,
        truth: Any,
        prediction: Any,
        *,
        group: str = "all",
        names: Sequence[str] | None = None,
        logits: bool = False,
        resize: bool = False,
        valid: Any = None,
        clip: str = "all",
    ) -> None:
        """Add an image (H, W), a batch (N, H, W), (N, 1, H, W) or (N, H, W, 1), or a list of images of any sizes.

        The prediction is bool, class ids, float from 0 to 1, uint8 from 0 to 255, or else `logits`. Logits, and with
        `resize` any prediction, may have another size than the truth. `valid` is False for images that only pad the
        batch. `names` may be numbers; they let `merge` count an image once. The vps protocol needs each `clip`'s name.
        """
        if logits and self.protocol.classes:
            raise InputError("classes are scored from class ids; pass the argmax of the logits")
        masks, maps = images_of(truth, "truth"), images_of(prediction, "prediction", logits=logits)
        if len(masks) != len(maps):
            raise InputError(
                f"the truth has {len(masks)} images of shape {masks[0].shape}, and the prediction {len(maps)}"
            )
        ids = [""] * len(masks) if names is None else listed(names, len(masks), "names")
        wanted = [True] * len(masks) if valid is None else listed(valid, len(masks), "values of `valid`")
        self._images += [
            self._score(mask, levels, str(name), group, clip, logits, resize)
            for mask, levels, name, is_wanted in zip(masks, maps, ids, wanted, strict=True)
            if is_wanted
        ]

    def merge(self, other: "SegmentationAccumulator") -> Self:
        """Add another accumulator's images to this one, and return this one. A named image in both counts once."""
        if other.protocol != self.protocol:
            raise InputError(f"cannot merge scores made under {self.protocol} and {other.protocol}")
        self._truths.merge(other._truths)
        known = repeated(*([_seen_of(image).identity for image in each._images] for each in (self, other)))
        self._images += [image for image, is_known in zip(other._images, known, strict=True) if not is_known]
        self._dropped, self._merged = self._dropped + other._dropped + sum(known), True
        return self

    def result(self, bootstrap: Bootstrap | None = None) -> Result:
        """The scores so far. With `bootstrap`, each has an interval."""
        if not (images := self.images):
            raise InputError("there are no images to score")
        seen = [*map(_seen_of, images)]
        notes = self._truths.notes() + repeat_notes([each.identity for each in seen], self._dropped, self._merged)
        if are_labels({each.kind for each in seen}) and any(each.as_labels is not each.as_map for each in seen):
            notes.append("The uint8 predictions with low values were read as labels, and not as faint maps.")
        if count := sum(each.resized for each in seen):
            notes.append(f"{count} of {len(images)} predictions were resized (bilinear) to their mask's size.")
        if not self.protocol.classes:
            notes += merged_notes((name for each in seen for name in each.classes), "Protocol(classes=True)")
        if self.protocol.by_clip:
            images, clip_notes = inner_frames(images, lambda i: f"{i.group}/{i.clip}", lambda i: i.name)
            notes += clip_notes
        result = summarise(images, self.protocol, bootstrap)
        return replace(result, notes=(*result.notes, *notes))

    def _score(
        self, mask: np.ndarray, given: np.ndarray, name: str, group: str, clip: str, logits: bool, resize: bool
    ) -> _Image:
        if mask.shape != given.shape and not (logits or resize):
            raise InputError(f"the truth has shape {mask.shape} and the prediction {given.shape}; see `resize`")
        labels, protocol = self._truths.from_array(mask), self.protocol
        polyp, classes = labels.polyp, {}
        if logits:
            readings, kind = [map_of_logits(given, mask.shape, protocol)], Kind.SILENT
        else:
            levels, as_labels, kind = prediction_from_array(given, polyp, self._values[1])
            readings = [levels] if as_labels is None else [levels, as_labels]
        if protocol.classes:
            classes = count_classes(labels, at_size(self._classes.from_array(given, "the prediction"), mask.shape))
        readings = [resized(levels, mask.shape) for levels in readings]
        truth = prepare_truth(polyp, readings, protocol.structure, labels.void)
        scored = [score_image(truth, levels, protocol, name, group, clip=clip, classes=classes) for levels in readings]
        pixels = scored[-1].pixels
        identity = Identity((group, clip), name, checksum(truth), pixels if pixels.has_polyp else None)
        seen = _Seen(scored[0], scored[-1], kind, identity, labels.names, mask.shape != given.shape)
        return _Image(**vars(scored[0]), seen=seen)


class DiceAccumulator(SegmentationAccumulator):
    """The quick accumulator for a training loop: Dice, IoU, precision, recall and false alarms at one threshold."""

    @plain_numbers
    def __init__(
        self,
        threshold: float = 0.5,
        *,
        empty: float | None = None,
        gt_values: str | None = None,
        pred_values: str | None = None,
    ) -> None:
        protocol = Protocol(threshold=threshold, structure=False, empty=empty)
        super().__init__(protocol, gt_values=gt_values, pred_values=pred_values)


def score_masks(
    truth: Any,
    prediction: Any,
    protocol: Protocol | str = "default",
    *,
    gt_values: str | None = None,
    pred_values: str | None = None,
) -> Result:
    """Score an image or a batch at once. `SegmentationAccumulator.update` says which arrays are taken."""
    accumulator = SegmentationAccumulator(protocol, gt_values=gt_values, pred_values=pred_values)
    accumulator.update(truth, prediction)
    return accumulator.result()
