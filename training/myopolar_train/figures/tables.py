"""Markdown tables, and their places in a page."""

import re
from collections.abc import Iterable, Mapping, Sequence

_MARKED = re.compile(r"<!-- ([\w-]+) -->\n(.*?)<!-- end -->", re.DOTALL)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A Markdown table."""
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def marked(page: str) -> dict[str, str]:
    """What lies between each `<!-- NAME -->` and its `<!-- end -->`."""
    return dict(_MARKED.findall(page))


def rewrite(page: str, tables: Mapping[str, str]) -> str:
    """Replace the marked parts that `tables` names."""
    return _MARKED.sub(
        lambda m: f"<!-- {m[1]} -->\n{tables[m[1]]}\n<!-- end -->" if m[1] in tables else m[0], page
    )
