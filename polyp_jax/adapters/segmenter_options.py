"""The options that follow a segmenter's name, as in `net.onnx,size=352,normalise=imagenet,output=logits`."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from polyp_metrics.errors import InputError

Side = Annotated[int, msgspec.Meta(ge=1, le=8192)]
Index = Annotated[int, msgspec.Meta(ge=0)]
Mean = Annotated[float, msgspec.Meta(ge=0, le=1)]
Spread = Annotated[float, msgspec.Meta(gt=0, le=1)]

_FORMS = {
    "name": "text that can name a folder",
    "size": "N, WIDTHxHEIGHT or frame",
    "normalise": "none, unit, symmetric or imagenet",
    "mean": "R/G/B, each from 0 to 1",
    "std": "R/G/B, each above 0 and at most 1",
    "layout": "hwc, nhwc or nchw",
    "output": "logits or probabilities",
    "head": "an output's position, from 0",
    "channel": "a channel's position, from 0",
    "checkpoint": "a hub name or a folder",
}


class Options(msgspec.Struct, frozen=True, omit_defaults=True):
    """None is an option that was not given. docs/segmenters.md says what each means."""

    name: Annotated[str, msgspec.Meta(pattern=r"\A(?!\.\.?\Z)[^/\\\x00]+\Z", max_length=100)] | None = None
    size: tuple[Side, Side] | Literal["frame"] | None = None  # width and height
    normalise: Literal["none", "unit", "symmetric", "imagenet"] | None = None
    mean: tuple[Mean, Mean, Mean] | None = None
    std: tuple[Spread, Spread, Spread] | None = None
    layout: Literal["hwc", "nhwc", "nchw"] | None = None
    output: Literal["logits", "probabilities"] | None = None
    head: Index | None = None
    channel: Index | None = None
    checkpoint: str | None = None

    def given(self) -> dict[str, Any]:
        """As they stand in JSON."""
        return msgspec.json.decode(msgspec.json.encode(self))

    def allow_only(self, allowed: Collection[str], source: str) -> None:
        if extra := [key for key in self.given() if key not in allowed]:
            raise InputError(f"{source}: this kind of segmenter takes no {extra[0]}=, only {', '.join(allowed)}")

    def require(self, source: str) -> None:
        """A wrong guess at any of these would give a poor score and no error, so none is made."""
        stated = {"size": self.size, "normalise": self.normalise or self.mean, "output": self.output}
        if missing := [f"{key}= ({_FORMS[key]})" for key, value in stated.items() if value is None]:
            raise InputError(f"{source}: say how the network was trained; add, after commas, {' and '.join(missing)}")


def split_spec(spec: str) -> tuple[str, dict[str, str]]:
    """The source and its options. A path may itself hold commas, as `runs/lr=1,wd=0` does."""
    source, values = spec, dict[str, str]()
    while not Path(source).exists() and (match := re.fullmatch(r"(.+),\s*(\w+)=(.*)", source)):
        source, key, value = match.groups()
        if key in values:
            raise InputError(f"{spec}: {key}= is given twice")
        values[key] = value.strip()
    return source, values


def read_options(source: str, values: Mapping[str, Any]) -> Options:
    """Values are text from the command line, or Python's own numbers and tuples."""
    fields = {}
    for key, value in values.items():
        if key not in _FORMS:
            raise InputError(f"{source}: unknown option {key}=; choose from {', '.join(_FORMS)}")
        try:
            fields[key] = getattr(msgspec.convert({key: _parts(key, value)}, Options, strict=False), key)
        except msgspec.ValidationError:
            raise InputError(f"{source}: {key}= takes {_FORMS[key]}, not {value!r}") from None
    options = Options(**fields)
    if (options.mean is None) != (options.std is None) or (options.mean and options.normalise):
        raise InputError(f"{source}: give either normalise=, or both mean= and std=")
    return options


def _parts(key: str, value: Any) -> Any:
    if key == "size" and isinstance(value, int | str) and value != "frame":
        sides = str(value).lower().split("x")
        return sides * 2 if len(sides) == 1 else sides
    return value.split("/") if key in ("mean", "std") and isinstance(value, str) else value
