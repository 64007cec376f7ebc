"""What lies around YOLO's label files: the images, with their sizes, and the names of the classes."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path

from polyp_metrics.errors import InputError
from polyp_metrics.formats.frame_names import is_image_file
from polyp_metrics.formats.timeline import Size
from polyp_metrics.storage.files import list_folder, read_text

_NAME_FILES = ("data.yaml", "dataset.yaml", "obj.names", "classes.txt", "_darknet.labels")
_TURNED = (5, 6, 7, 8)  # The EXIF orientations that swap width and height.


def is_data_set(labels: Sequence[Path]) -> bool:
    """Whether the folders alone show that these text files are YOLO's."""
    folder = labels[0].absolute().parent
    if "labels" in (folder.name, folder.parent.name) or folder.name.startswith("obj_"):
        return True
    return labels[0].stem in _images(labels[0].parent)


def is_empty_run(folder: Path) -> bool:
    """Ultralytics leaves `labels/` empty if it finds nothing."""
    labels = folder if folder.absolute().name == "labels" else folder / "labels"
    return labels.is_dir() and not list_folder(labels)


def unlabelled_images(labels: Sequence[Path]) -> list[Path]:
    """YOLO data sets often have no label file for an empty frame. Each is returned as a path beside the labels."""
    stems: dict[Path, set[str]] = {}
    for path in labels:
        stems.setdefault(path.parent, set()).add(path.stem)
    images = ((folder, stem, image) for folder in stems for stem, image in (_images(folder) or _listed(folder)).items())
    return [folder / image.name for folder, stem, image in images if stem not in stems[folder]]


def measurer(labels: Mapping[str, Path]) -> Callable[[Sequence[str]], list[Size]]:
    """A function that reads the size of each named frame from its image's header."""
    images = cache(_images)

    def size(name: str) -> Size:
        path = images(labels[name].parent).get(labels[name].stem) if name in labels else None
        return (None, None) if path is None else _size(path)

    return lambda names: list(map(size, names))


def class_names(root: Path, label: Path) -> dict[str, str]:
    """The name of each class number, from the nearest list of them."""
    depth = max(len(label.parts) - len(root.parts), 1 + 2 * ("labels" in label.absolute().parts[-3:]))
    for folder in label.absolute().parents[:depth]:
        for path in (folder / name for name in _NAME_FILES):
            if path.is_file():
                try:
                    text = read_text(path)
                except InputError:
                    continue
                names = _yaml_names(text) if path.suffix == ".yaml" else dict(enumerate(text.strip().split("\n")))
                return {str(number): name.strip(" '\"\t") for number, name in names.items()}
    return {}


def _yaml_names(text: str) -> Mapping[int, str] | Mapping[str, str]:
    """`names` as a list or a mapping, on one line or several. No more of YAML is needed."""
    found = re.search(r"^names:[ \t]*(?:[\[{]([^\]}]*)|((?:\n[ \t-].*)+))", re.sub(r"[ \t]#.*", "", text), re.MULTILINE)
    if found is None:
        return {}
    items = [
        item.strip().removeprefix("- ") for item in re.split("[,\n]" if found[1] else "\n", found[1] or found[2] or "")
    ]
    numbered = [re.fullmatch(r"['\"]?(\d+)['\"]?\s*:(.*)", item) for item in items if item]
    return {m[1]: m[2] for m in numbered if m} if all(numbered) else dict(enumerate(filter(None, items)))


def _images(label_folder: Path) -> dict[str, Path]:
    """By stem. They lie in the matching `images` folder, or else beside the labels."""
    parts = label_folder.absolute().parts
    last = max((position for position, part in enumerate(parts) if part == "labels"), default=None)
    folder = label_folder if last is None else Path(*parts[:last], "images", *parts[last + 1 :])
    folder = folder if folder.is_dir() else label_folder
    if not any(map(is_image_file, os.listdir(folder))):
        return {}
    return {path.stem: path for path in list_folder(folder) if is_image_file(path.name)}


def _listed(label_folder: Path) -> dict[str, Path]:
    """CVAT can export `labels/train/` without the images, and with `train.txt` for a list of them."""
    folder = label_folder.absolute()
    if folder.parent.name != "labels" or not (listing := folder.parent.parent / f"{folder.name}.txt").is_file():
        return {}
    paths = (Path(line.strip().replace("\\", "/")) for line in read_text(listing).split("\n"))
    return {path.stem: path for path in paths if is_image_file(path.name) and path.parent.name == folder.name}


def _size(path: Path) -> Size:
    from PIL import Image

    try:
        with Image.open(path, formats=("JPEG", "PNG", "TIFF", "BMP")) as image:
            turned = image.format != "PNG" and image.getexif().get(0x0112) in _TURNED  # A PNG's may follow its pixels.
            return image.size[::-1] if turned and image.format != "TIFF" else image.size
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None, None
