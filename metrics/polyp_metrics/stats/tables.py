"""One table, written for the terminal, Markdown, CSV or LaTeX. Names from users stay text in each."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral

from polyp_metrics.stats.resampling import Estimate
from polyp_metrics.storage.results import defined

Cell = str | int | float | Estimate | None

_LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    # After `\\`, a bare bracket or star would be read as that command's argument.
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"}
)
_SET_BY_PDFLATEX = re.compile(
    "[aeiouAEIOU][\u0300-\u0302\u0308]|[aonAON]\u0303|[cnszyCNSZY]\u0301|[cenrszCENRSZ]\u030c|[csCS]\u0327|[aA]\u030a|"
    "[ßøØæÆłŁ±°\u00d7\u2013—]"
)


@dataclass(frozen=True)
class Table:
    """Rows of cells. None is an undefined score. CSV keeps every digit; the other formats round to `digits`."""

    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    title: str = ""
    digits: int | Sequence[int] = 3  # for all columns, or for each

    def formatted_rows(self) -> list[list[str]]:
        """The rows as people read them, not yet escaped for any format."""
        digits = [self.digits] * len(self.header) if isinstance(self.digits, int) else self.digits
        return [[format_cell(*pair) for pair in zip(row, digits, strict=True)] for row in self.rows]

    def to_text(self) -> str:
        """Aligned plain text. It is never cut to the terminal's width, since a cut number is a wrong number."""
        lines = [[_one_line(name) for name in self.header]]
        lines += self.formatted_rows()
        widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        columns = list(zip(widths, self.text_columns(), strict=True))
        body = [
            "  ".join(_pad(cell, *column) for cell, column in zip(line, columns, strict=True)).rstrip()
            for line in lines
        ]
        return "\n".join(([_one_line(self.title)] if self.title else []) + body) + "\n"

    def to_markdown(self) -> str:
        lines = ["| " + " | ".join(row) + " |" for row in self._escaped(markdown_text, str)]
        lines.insert(1, "|" + "|".join(":---" if text else "---:" for text in self.text_columns()) + "|")
        return "\n".join(([markdown_text(self.title), ""] if self.title else []) + lines) + "\n"

    def to_csv(self) -> str:
        """A column of estimates becomes three: the value, `<name>_low` and `<name>_high`."""
        spread = [any(isinstance(row[i], Estimate) for row in self.rows) for i in range(len(self.header))]
        buffer = io.StringIO()
        writer = csv.writer(buffer, lineterminator="\n")
        names = [[n, f"{n}_low", f"{n}_high"] if wide else [n] for n, wide in zip(self.header, spread, strict=True)]
        writer.writerow(_csv_value(name) for group in names for name in group)
        for row in self.rows:
            parts = [_spread(cell) if wide else [cell] for cell, wide in zip(row, spread, strict=True)]
            writer.writerow(_csv_value(part) for group in parts for part in group)
        return buffer.getvalue()

    def to_latex(self) -> str:
        """A `tabular` that needs the booktabs package."""
        rows = self._escaped(latex_text, lambda number: number.replace("-", "$-$"))
        head, *body = [" & ".join(row) + r" \\" for row in rows]
        alignment = "".join("l" if text else "r" for text in self.text_columns())
        lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule", *body, r"\bottomrule"]
        return "\n".join(([f"% {_one_line(self.title)}"] if self.title else []) + lines) + "\n\\end{tabular}\n"

    def _escaped(self, text: Callable[[str], str], number: Callable[[str], str]) -> list[list[str]]:
        """The header and then the rows, with each cell passed through the function for its kind."""
        rows = [
            [text(shown) if isinstance(cell, str) else number(shown) for cell, shown in zip(*pair, strict=True)]
            for pair in zip(self.rows, self.formatted_rows(), strict=True)
        ]
        return [[text(_one_line(name)) for name in self.header], *rows]

    def text_columns(self) -> list[bool]:
        return [any(isinstance(row[i], str) and row[i] for row in self.rows) for i in range(len(self.header))]


def format_cell(cell: Cell, digits: int = 3) -> str:
    """A cell as people read it: `0.899`, `0.899 [0.871, 0.920]`, or `n/a`."""
    if isinstance(cell, str):
        return _one_line(cell)
    if isinstance(cell, Estimate):
        value, low, high = (format_cell(part, digits) for part in _spread(cell))
        return f"{value} [{low}, {high}]" if cell.interval else value
    if isinstance(cell, Integral):
        return str(cell)
    return "n/a" if defined(cell) is None else f"{cell:z.{digits}f}"


def _spread(cell: Cell) -> list[Cell]:
    return [cell.value, *(cell.interval or (None, None))] if isinstance(cell, Estimate) else [cell, None, None]


def _csv_value(cell: Cell) -> object:
    if isinstance(cell, str):
        # A spreadsheet runs a cell that starts with one of these as a formula; the apostrophe marks it as text.
        text = _one_line(cell)
        return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
    return cell if isinstance(cell, Integral | Estimate) else defined(cell)


def latex_text(text: str) -> str:
    """Text that compiles. pdfLaTeX cannot set most scripts, so it shows their code points; XeLaTeX shows the text."""
    return re.sub(r"[^ -~]", _latex_letter, unicodedata.normalize("NFC", _one_line(text)).translate(_LATEX))


def _latex_letter(match: re.Match[str]) -> str:
    letter = match[0]
    if _SET_BY_PDFLATEX.fullmatch(unicodedata.normalize("NFD", letter)):
        return letter
    if greek := re.fullmatch("GREEK SMALL LETTER (?!OMICRON)([A-Z]+)", unicodedata.name(letter, "")):
        return rf"$\{greek[1].lower().replace('lamda', 'lambda')}$"
    return rf"\ifdefined\Umathchar {letter}\else(U+{ord(letter):04X})\fi{{}}"


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", _one_line(text))


def _one_line(text: str) -> str:
    """Control characters would break a row or drive the terminal, and lone surrogates cannot be encoded."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text)


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 0 if unicodedata.combining(c) else 1 for c in text)


def _pad(text: str, width: int, left: bool) -> str:
    space = " " * (width - _width(text))
    return text + space if left else space + text
