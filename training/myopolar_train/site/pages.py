"""Markdown tables, and self-contained HTML pages from the templates beside this file."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from myopolar.cohorts.measures import interval
from myopolar.domain.report import NOTICE

_TEMPLATES = Environment(
    loader=PackageLoader("myopolar_train.site"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(path: Path, template: str, **values: object) -> None:
    """Fill a template and write it."""
    page = _TEMPLATES.get_template(template).render(notice=NOTICE, interval=interval, **values)
    path.write_text(page, "utf-8")


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A Markdown table."""
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
