"""What the columns of a text file mean: as its header names them, or as the user does."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from polyp_metrics.errors import InputError
from polyp_metrics.formats.annotations import BoxFormat
from polyp_metrics.formats.text import Row, is_number

BOXES: dict[BoxFormat, tuple[str, ...]] = {
    "xyxy": ("left", "top", "right", "bottom"),
    "xywh": ("left", "top", "width", "height"),
    "cxcywh": ("centre_x", "centre_y", "width", "height"),
}
MORE_CORNERS = ("x3", "y3", "x4", "y4")
"""With these, as in Kvasir-Capsule, x1 to y2 are two neighbouring corners and not two opposite ones."""

_SPELLINGS = {
    "video": "video videoid videoname videofile videofilename videopath sequence sequenceid sequencename "
    "seq seqid seqname clip clipid clipname",
    "frame": "frame frameid framenumber frameno frameindex frameidx",
    "image": "image imageid imagename imagepath filename file path",
    "track": "trackid track objectid instanceid uniqueid lesionid",
    "id": "id",
    "score": "score conf confidence probability prob",
    "label": "label class classname category histology classid categoryid cls",
    "left": "x xmin x1 left bbleft bboxleft bboxx",
    "top": "y ymin y1 top bbtop bboxtop bboxy",
    "right": "xmax x2 right",
    "bottom": "ymax y2 bottom",
    "width": "w width bbwidth bboxwidth bboxw boxwidth",
    "height": "h height bbheight bboxheight bboxh boxheight",
    "centre_x": "cx xc xcenter centerx xcentre centrex",
    "centre_y": "cy yc ycenter centery ycentre centrey",
    "frame_width": "imagewidth imgwidth framewidth imwidth",
    "frame_height": "imageheight imgheight frameheight imheight",
} | {corner: corner for corner in MORE_CORNERS}
_ROLES = {spelling: role for role, spellings in _SPELLINGS.items() for spelling in spellings.split()}
# Rarer names, which count only where no column has a usual one.
_RARER = {
    "frame": r"frame(num|nr|nb|count)|fr(m|ame)?idx",
    "image": r"(im|img|image|frame|file)(name|path|file|filename|filepath|id)?|fname",
    "track": r"(tracker|tracking|obj|polyp|target)id",
    "score": r"(conf|confidence|det|detection|pred|prediction|box|bbox|obj|cls|class)?(scores?|confs?|confidence|prob)",
    "label": r"(pred|predicted|finding)(class|label|cls)|(label|category|class)(name|id|idx|index)|labels",
    "left": r"minx|xtl|tlx|xleft",
    "top": r"miny|ytl|tly|ytop",
    "right": r"maxx|xbr|brx|xright",
    "bottom": r"maxy|ybr|bry|ybottom",
}
_BOX_PREFIX = re.compile(r"^(bbox|box|bb|pred)")
_BOX_ROLES = {role for roles in BOXES.values() for role in roles}
_SKIP = ("", "skip", "ignore")
_MOT_WORLD = ["x", "y", "z"]


@dataclass(frozen=True)
class Columns:
    """What `--gt-columns` or `--pred-columns` says. A role is empty for a column that is not to be read."""

    in_order: tuple[str, ...] = ()
    open_ended: bool = False
    """Whether any number of columns may follow those `in_order`."""
    by_header: Mapping[str, str] = field(default_factory=dict)
    """The role of each column, by its `spelling`."""

    @property
    def positions(self) -> dict[str, int]:
        return {role: position for position, role in enumerate(self.in_order) if role}


@lru_cache(maxsize=8)
def parse_columns(text: str | None) -> Columns:
    """From `class,score,cx,cy,w,h`, or from `video=centre,score=p`."""
    if not text:
        return Columns()
    if "=" in text:
        pairs = [item.partition("=") for item in text.split(",")]
        if not all(spelling(column) for _, _, column in pairs):
            raise InputError(f"the columns {text!r}: give every column as MEANING=HEADER, or none")
        return Columns(by_header={spelling(column): _stated_role(name) for name, _, column in pairs})
    names = text.split(",") if "," in text else text.split()
    open_ended = "".join(names[-1:]).strip() == "..."
    roles = tuple(map(_stated_role, names[: len(names) - open_ended]))
    if repeated := [role for role in roles if role and roles.count(role) > 1]:
        raise InputError(f"the columns {text!r} name the {repeated[0]} twice")
    if box_format_of(roles) is None and "polygon" not in roles:
        raise InputError(f"the columns {text!r} must hold a box: x1,y1,x2,y2 or x,y,w,h or cx,cy,w,h")
    return Columns(roles, open_ended)


def spelling(cell: str) -> str:
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", cell[:100].lower())


def box_format_of(roles: Collection[str]) -> BoxFormat | None:
    return next((name for name, needed in BOXES.items() if set(needed) <= set(roles)), None)


def header_position(rows: Sequence[Row], stated: Columns) -> int | None:
    """Which of the first rows names the columns of a box. Any rows above it are a title."""
    for position, row in enumerate(rows[:20]):
        if all(map(is_number, row.cells)) and len(row.cells) > 3:
            break
        names = [spelling(cell) for cell in row.cells[:1000]]
        if box_format_of([stated.by_header.get(name) or _ROLES.get(name) or _rarer_role(name) for name in names]):
            return position
    return None


def header_columns(path: Path, header: Row, stated: Columns, flag: str) -> tuple[dict[str, int], dict[str, int]]:
    """The position of each role, and that of each column whose name is not known."""
    names = [spelling(cell) for cell in header.cells]
    if absent := [name for name in stated.by_header if name not in names]:
        raise InputError(f"{path}, line {header.line}: {flag}-columns names {absent[0]!r}, which the header lacks")
    if names[7:10] == _MOT_WORLD:
        names[7:10] = ["", "", ""]
    columns = {role: names.index(name) for name, role in stated.by_header.items() if role and name in names}
    free = {position: name for position, name in enumerate(names) if name and name not in stated.by_header}
    usual = {position: _ROLES.get(name, "") for position, name in free.items()}
    columns = _one_each(path, header, {p: role for p, role in usual.items() if role not in columns}, flag) | columns
    taken = columns.keys() | (_BOX_ROLES if box_format_of(columns) else set())
    rarer = {position: _rarer_role(name) for position, name in free.items() if not usual[position]}
    columns |= _one_each(path, header, {p: role for p, role in rarer.items() if role not in taken}, flag)
    if "id" in columns and "frame" in columns:
        columns.setdefault("track", columns["id"])
    unknown = [p for p, role in rarer.items() if not role and not free[p].startswith("unnamed")]
    return columns, {header.cells[position]: position for position in unknown}


def _one_each(path: Path, header: Row, roles: Mapping[int, str], flag: str) -> dict[str, int]:
    columns: dict[str, int] = {}
    for position, role in roles.items():
        if role and columns.setdefault(role, position) != position:
            names = {spelling(header.cells[p]): p for p in (columns[role], position)}
            # A class, an image or a video is often given twice, as a name and as a number or a path.
            if len(names) == 1 or not (role == "label" or all(name.startswith(("video", "img")) for name in names)):
                both = f"{header.cells[columns[role]]!r} and {header.cells[position]!r}"
                raise InputError(
                    f"{path}, line {header.line}: the columns {both} mean the same; choose one with {flag}-columns"
                )
            columns[role] = next((names[name] for name in _SPELLINGS[role].split() if name in names), columns[role])
    return columns


def _rarer_role(name: str) -> str:
    bare = _BOX_PREFIX.sub("", name)
    if _ROLES.get(bare) in _BOX_ROLES:
        return _ROLES[bare]
    return next((role for role, pattern in _RARER.items() if re.fullmatch(pattern, name)), "")


def _stated_role(name: str) -> str:
    bare = spelling(name)
    if bare in _SKIP:
        return ""
    role = {"id": "track", "polygon": "polygon"}.get(bare) or _ROLES.get(bare) or _rarer_role(bare)
    if not role:
        raise InputError(
            f"{name.strip()!r} is not the meaning of a column. Use video, frame, image, id, class, score, x1, y1, x2, "
            "y2, x, y, cx, cy, w, h, polygon, image_width, image_height, or - for a column to pass over"
        )
    return role
