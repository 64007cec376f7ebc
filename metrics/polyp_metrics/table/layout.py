"""The table as a paper prints it: methods down, data sets and scores across."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from polyp_metrics.stats.resampling import Estimate
from polyp_metrics.stats.tables import Cell, Table, format_cell, latex_text, markdown_text
from polyp_metrics.table.contest import Block, Column, Contest
from polyp_metrics.table.leads import Leads

_MOST_ACROSS = 12  # Scores on one line of a page. Further data sets go below.

# Inside a document both commands are the same error message, so the preamble is used only if the file is run alone.
_OPENING = r"""\ifx\documentclass\usepackage\else
\documentclass{article}\usepackage{booktabs}\usepackage[a3paper,landscape,margin=2cm]{geometry}
\begin{document}\def\polyptableend{\end{document}}\noindent\fi
"""
_CLOSING = r"\csname polyptableend\endcsname"


@dataclass(frozen=True)
class Shown:
    number: str
    interval: str
    bold: bool
    marked: bool


@dataclass(frozen=True)
class Layout:
    contest: Contest
    leads: Leads
    digits: int = 3
    percent: bool = False

    @property
    def caption(self) -> str:
        """What a reader needs beside the numbers."""
        sentences = [f"{self.contest.title}.", *["Fractions are in per cent."] * self.percent]
        if self.leads:
            sentences.append(
                f"The best is in bold. A dagger marks a lead over every other method: paired permutation tests by "
                f"{self.contest.unit} give p < 0.05 after Holm's correction over the table, and each 95% interval "
                "of the difference excludes 0."
            )
            sentences += [f"{block.heading} is not tested." for block in self.contest.blocks if not block.test]
        if short := self.contest.incomplete:
            sentences.append(
                f"Predictions are missing for {', '.join(short)}, whose cells cover fewer frames, so the bold can "
                "mislead. Each test uses the frames that both methods have."
            )
        return " ".join(sentences)

    def to_text(self) -> str:
        tables = []
        for blocks in self._bands(1):
            rows = [
                [name, *(f"{cell.number}{'†' if cell.marked else '*' * cell.bold}{cell.interval}" for cell in cells)]
                for name, cells in self._rows(blocks)
            ]
            tables.append(Table([blocks[0].heading, *(each.label for each in self.contest.columns)], rows).to_text())
        return "\n".join([*tables, self.caption.replace("is in bold", "has a star") + "\n"])

    def to_markdown(self) -> str:
        lines = []
        for blocks in self._bands():
            headings = [
                f"{markdown_text(block.heading)} {markdown_text(column.label)} {_arrow(column, '↑', '↓')}"
                for block, column in self._places(blocks)
            ]
            lines += ["| " + " | ".join(["Method", *headings]) + " |", "|:---|" + "---:|" * len(headings)]
            for name, cells in self._rows(blocks):
                shown = [(f"**{c.number}**" if c.bold else c.number) + "†" * c.marked + c.interval for c in cells]
                lines.append("| " + " | ".join([markdown_text(name), *shown]) + " |")
            lines.append("")
        return "\n".join([*lines, markdown_text(self.caption), ""])

    def to_csv(self) -> str:
        """One row for each method, with every digit, as fractions."""
        places = self._places(self.contest.blocks)
        rows = [[name, *(_estimate(name, *place) for place in places)] for name in self.contest.results]
        return Table(["method", *(f"{block.heading} {column.key}" for block, column in places)], rows).to_csv()

    def to_latex(self) -> str:
        """A `tabular` to `\\input`, which needs booktabs. It also compiles alone."""
        width, bands = len(self.contest.columns), self._bands()
        lines = [rf"\begin{{tabular}}{{l{'c' * width * len(bands[0])}}}"]
        for blocks in bands:
            headings = [rf"\multicolumn{{{width}}}{{c}}{{{latex_text(block.heading)}}}" for block in blocks]
            rules = [rf"\cmidrule(lr){{{2 + k * width}-{1 + (k + 1) * width}}}" for k in range(len(blocks))]
            up, down = r"$\uparrow$", r"$\downarrow$"
            labels = [f"{latex_text(column.label)}{_arrow(column, up, down)}" for _, column in self._places(blocks)]
            lines += [r"\toprule" if blocks is bands[0] else r"\midrule", _latex_row("", headings), "".join(rules)]
            lines += [_latex_row("Method", labels), r"\midrule"]
            lines += [_latex_row(name, [*map(_latex_cell, cells)]) for name, cells in self._rows(blocks)]
        body = "\n".join([*lines, r"\bottomrule", r"\end{tabular}%"])
        return f"% Caption: {latex_text(self.caption)}\n{_OPENING}{body}\n{_CLOSING}\n"

    def _bands(self, blocks_across: int = 0) -> list[Sequence[Block]]:
        blocks, step = self.contest.blocks, blocks_across or max(1, _MOST_ACROSS // len(self.contest.columns))
        return [blocks[start : start + step] for start in range(0, len(blocks), step)]

    def _places(self, blocks: Sequence[Block]) -> list[tuple[Block, Column]]:
        return [(block, column) for block in blocks for column in self.contest.columns]

    def _rows(self, blocks: Sequence[Block]) -> Iterator[tuple[str, list[Shown]]]:
        for name in self.contest.results:
            yield name, [self._shown(name, *place) for place in self._places(blocks)]

    def _shown(self, method: str, block: Block, column: Column) -> Shown:
        """Methods that print the same number as the best are bold too."""
        scale = 100 if self.percent and column.score.range[1] == 1 else 1

        def rounded(value: float | None) -> str:
            return format_cell(None if value is None else float(scale * value), self.digits)

        number, interval = rounded(block.cell(method, column)), block.cell(method, column, "_ci")
        lead = self.leads.get((block.heading, column.key))
        return Shown(
            number,
            f" [{rounded(interval[0])}, {rounded(interval[1])}]" if interval else "",
            bold=bool(lead and number == rounded(block.cell(lead.best, column))),
            marked=bool(lead and lead.best == method and lead.holds),
        )


def _estimate(method: str, block: Block, column: Column) -> Cell:
    value, interval = block.cell(method, column), block.cell(method, column, "_ci")
    return Estimate(value, interval) if interval else value


def _arrow(column: Column, up: str, down: str) -> str:
    return up if column.score.higher_is_better else down


def _latex_row(name: str, cells: Sequence[str]) -> str:
    return " & ".join([latex_text(name), *cells]) + r" \\"


def _latex_cell(cell: Shown) -> str:
    number, interval = (text.replace("-", "$-$") for text in (cell.number, cell.interval))
    dagger = r"$^\dagger$" if interval else r"\rlap{$^\dagger$}"  # With no width, it keeps the digits in line.
    return (rf"\textbf{{{number}}}" if cell.bold else number) + dagger * cell.marked + interval
