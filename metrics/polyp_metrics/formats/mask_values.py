"""What the values of a mask mean, when a user or a labelling tool says so."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import NamedTuple

from polyp_metrics.errors import InputError
from polyp_metrics.formats.folder_names import is_mask_folder
from polyp_metrics.storage.files import read_text

Colour = tuple[int, int, int]

BACKGROUND, VOID = "background", "void"
VALUES_FILE = "mask-values.cfg"
BLACK, WHITE, VOC_VOID = (0, 0, 0), (255, 255, 255), (224, 224, 192)
_COLOUR_NAMES = ("black", "blue", "green", "cyan", "red", "magenta", "yellow", "white")
COLOURS: dict[str, Colour] = {
    name: (255 * red, 255 * green, 255 * blue)
    for name, (red, green, blue) in zip(_COLOUR_NAMES, product((0, 1), repeat=3), strict=True)
}

_WORDS = ("classes", "instances", "labels", "map")
_NUMBERS = re.compile(r"(-?\d{1,10})(?:-(\d{1,10}))?")
_SPELLINGS = dict.fromkeys(("background", "bg"), BACKGROUND) | dict.fromkeys(("void", "ignore", "ignored"), VOID)
_POLYP = re.compile(r"polyp|adenom|hyperplas|neoplas|lesion")
_NOT_POLYP = re.compile(
    r"instrument|tool|forceps|snare|specular|highlight|glare|reflection|lumen|bubble|arti?e?fact|blood|stool|mucosa"
)


class Value(NamedTuple):
    """One value of a mask. A palette gives it both a number and a colour."""

    number: int | None
    colour: Colour | None

    @property
    def name(self) -> str:
        """The same for one class, whether a file holds it as a level, in a palette or as a colour."""
        for name, colour in COLOURS.items():
            if colour == self.colour:
                return name
        return str(self.number) if self.number is not None else "#" + bytes(self.colour or ()).hex()


@dataclass(frozen=True)
class MaskValues:
    """`source` is the option or the file that says this. A labelling tool's file need not list every value."""

    source: str
    meanings: Mapping[range | Colour, str] = field(default_factory=dict)
    other: str | None = None
    word: str | None = None
    from_tool: bool = False

    @property
    def names_classes(self) -> bool:
        return bool({*self.meanings.values(), self.other} - {BACKGROUND, VOID, None})

    def meaning(self, value: Value) -> str | None:
        """Background, void or the name of a class; None if the value is not listed."""
        if value.colour in self.meanings and value.colour:
            return self.meanings[value.colour]
        spans = (key for key in self.meanings if isinstance(key, range) and value.number is not None)
        return next((self.meanings[span] for span in spans if value.number in span), None)


def parse_values(text: str, source: str) -> MaskValues:
    """Read `1=polyp,255=void`. A value is a number, a range, a colour's name, #rrggbb or `other`."""
    if not isinstance(text, str):
        raise InputError(f"{source} takes text such as '1=polyp,255=void', not {text!r}")
    meanings: dict[range | Colour, str] = {}
    other = word = None
    for part in filter(None, map(str.strip, re.split(r"[,;\n]", text.lower()))):
        value, _, meaning = map(str.strip, part.partition("="))
        if part in _WORDS and word is None:
            word = part
        elif value == "other" and meaning and other is None:
            other = _spelling(meaning)
        elif (key := _key(value)) and meaning and "=" not in meaning:
            if any(_overlap(key, known) for known in meanings):
                raise InputError(f"{source}: the value {value} is given two meanings")
            meanings[key] = _spelling(meaning)
        else:
            raise InputError(
                f"{source}: cannot read {part!r}; write VALUE=MEANING with commas between, as in "
                f"1=polyp,2-9=background,#ff0000=adenoma,255=void, and at most one of {', '.join(_WORDS)}"
            )
    return MaskValues(source, meanings, other, word)


def values_beside(folder: Path) -> MaskValues | None:
    """What a file says of the masks in `folder`. It is there, or in or beside the `masks/` above."""
    folder = folder.absolute()
    chain = [folder, *folder.parents][:4]
    top = next((place for place, each in enumerate(chain) if is_mask_folder(each.name)), -1)
    for parent in chain[: top + 2]:
        if (path := parent / VALUES_FILE).is_file():
            return parse_values(read_text(path), str(path))
        for name, read in TOOL_FILES.items() if not holds_objects(folder) else ():
            if (path := parent / name).is_file() and (listed := read(read_text(path))):
                return MaskValues(str(path), {key: _of_tool(name) for key, name in listed.items()}, from_tool=True)
    return None


def holds_objects(folder: Path) -> bool:
    """Whether this is the folder in which Pascal VOC, CVAT and LabelMe number the objects, and not the classes."""
    return folder.name.lower().startswith("segmentationobject")


def _nnunet_labels(text: str) -> dict[range | Colour, str]:
    """Version 2 gives each name its number, and version 1 each number its name."""
    try:
        pairs = [(str(key), str(value)) for key, value in json.loads(text)["labels"].items()]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}  # The name is a common one, so the file may be something else.
    return {key: name for pair in pairs for name, number in (pair, pair[::-1]) if (key := _span(number))}


def _cvat_labels(text: str) -> dict[range | Colour, str]:
    """`name:r,g,b::` on each line. In a grey mask, a class is the number of its line."""
    rows = re.findall(r"^([^#:\n][^:\n]*):(\d{1,3}), *(\d{1,3}), *(\d{1,3})", text, re.MULTILINE)
    listed: dict[range | Colour, str] = {(int(red), int(green), int(blue)): name for name, red, green, blue in rows}
    numbered = rows and _spelling(rows[0][0]) == BACKGROUND
    return listed | {range(number, number + 1): row[0] for number, row in enumerate(rows) if numbered}


def _labelme_labels(text: str) -> dict[range | Colour, str]:
    names = [name for name in map(str.strip, text.splitlines()) if name and _spelling(name) != VOID]
    numbered = names and _spelling(names[0]) == BACKGROUND
    return {range(number, number + 1): name for number, name in enumerate(names) if numbered}


def _roboflow_labels(text: str) -> dict[range | Colour, str]:
    rows = re.findall(r"^(\d{1,5}), *(.+)", text, re.MULTILINE) if text.lower().startswith("pixel value") else []
    return {range(int(number), int(number) + 1): name for number, name in rows}


TOOL_FILES: dict[str, Callable[[str], dict[range | Colour, str]]] = {
    "dataset.json": _nnunet_labels,
    "labelmap.txt": _cvat_labels,
    "class_names.txt": _labelme_labels,
    "label_names.txt": _labelme_labels,
    "_classes.csv": _roboflow_labels,
}


def _of_tool(name: str) -> str:
    name = _spelling(name)
    return BACKGROUND if _NOT_POLYP.search(name) and not _POLYP.search(name) else name


def _spelling(meaning: str) -> str:
    meaning = meaning.strip().lower()
    return _SPELLINGS.get(meaning.strip("_"), meaning)


def _key(value: str) -> range | Colour | None:
    if re.fullmatch(r"#[0-9a-f]{6}", value):
        red, green, blue = bytes.fromhex(value[1:])
        return red, green, blue
    return COLOURS.get(value) or _span(value)


def _span(value: str) -> range | None:
    match = _NUMBERS.fullmatch(value)
    return range(int(match[1]), int(match[2] or match[1]) + 1) if match else None


def _overlap(first: range | Colour, second: range | Colour) -> bool:
    if isinstance(first, range) and isinstance(second, range):
        return max(first.start, second.start) < min(first.stop, second.stop)
    return first == second
