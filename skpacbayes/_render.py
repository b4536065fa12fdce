"""Reports as text and as HTML, from one list of blocks. Every string is text, never markup."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

_LINE_WIDTH = 100


@dataclass(frozen=True)
class Grid:
    """A table whose first row is its header. As text, its last `n_numbers` columns align right."""

    rows: Sequence[Sequence[str]]
    n_numbers: int = 0

    def text(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.rows, strict=True)]
        aligners = [str.ljust] * (len(widths) - self.n_numbers) + [str.rjust] * self.n_numbers
        lines = (
            "  ".join(align(cell, w) for align, cell, w in zip(aligners, row, widths, strict=True))
            for row in self.rows
        )
        return "\n".join(line.rstrip() for line in lines)

    def html(self) -> str:
        def tagged(cells: Sequence[str], tag: str) -> str:
            return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

        header, *rows = self.rows
        body = "".join(tagged(row, "td") for row in rows)
        return f"<table><thead>{tagged(header, 'th')}</thead><tbody>{body}</tbody></table>"


@dataclass(frozen=True)
class Paragraphs:
    """Prose. As text, each paragraph is wrapped, with a hanging indent."""

    paragraphs: Sequence[str]

    def text(self) -> str:
        wrapper = textwrap.TextWrapper(_LINE_WIDTH, subsequent_indent="  ")
        return "\n".join(map(wrapper.fill, self.paragraphs))

    def html(self) -> str:
        return "".join(f"<p>{escape(paragraph)}</p>" for paragraph in self.paragraphs)


@dataclass(frozen=True)
class Verbatim:
    """Text that keeps its own line breaks and indents."""

    content: str

    def text(self) -> str:
        return self.content

    def html(self) -> str:
        return f'<pre style="white-space: pre-wrap">{escape(self.content)}</pre>'


Block = Grid | Paragraphs | Verbatim


class Rendered(ABC):
    """Base class of the results that print in a terminal and display in a notebook."""

    @abstractmethod
    def _blocks(self) -> list[Block]:
        """Return what is to be shown, from top to bottom."""

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, (block.text() for block in self._blocks())))

    def _repr_html_(self) -> str:
        return f"<div>{''.join(block.html() for block in self._blocks())}</div>"
