"""What the XML readers share: safe parsing with clear errors."""

from pathlib import Path
from xml.etree import ElementTree

from polyp_metrics.errors import InputError
from polyp_metrics.storage.files import read_text


def parse(path: Path) -> ElementTree.Element:
    """The tree, with its tags in lower case and without namespaces."""
    text = read_text(path)
    if "<!ENTITY" in text:
        raise InputError(f"{path}: declares XML entities, which are not expanded; remove them")
    try:
        tree = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: not well-formed XML ({error})") from error
    for element in tree.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return tree


def text_of(element: ElementTree.Element, tag: str) -> str | None:
    return (element.findtext(tag) or "").strip() or None


def number(text: str | None, where: Path | str, name: str) -> float:
    try:
        return float(text or "")
    except ValueError:
        found = "missing" if text is None else repr(text[:40])
        raise InputError(f"{where}: {name} is {found}; expected a number") from None
