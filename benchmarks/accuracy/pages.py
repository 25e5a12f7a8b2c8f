"""Which function measures the tables of which page of the docs, and their places in it."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Final

import click

from benchmarks.accuracy import cad, drift, gates, intervals, mde, ohta, priors, site, spier
from benchmarks.accuracy.model.tables import tables as model_tables
from benchmarks.accuracy.ventricle.tables import tables as ventricle_tables

# From the folder of public patient data, if there is one, to each table by the name of its mark.
Regenerator = Callable[[Path | None], dict[str, str]]

PAGES: Final[dict[str, Regenerator]] = {
    "site": site.tables,
    "intervals": intervals.tables,
    "model": model_tables,
    "mde": mde.tables,
    "ohta": ohta.tables,
    "ventricle": ventricle_tables,
    "priors": priors.tables,
    "gates": gates.tables,
    "cad": cad.tables,
    "spier": spier.tables,
    "drift": drift.tables,
}
_MARKED = re.compile(r"<!-- ([\w-]+) -->\n(.*?)<!-- end -->", re.DOTALL)


def update_page(page: Path, tables: dict[str, str]) -> list[str]:
    """Write the tables in. Returns the marks that got none, and stay as they were."""
    text = page.read_text("utf-8")
    marks = marked(text)
    if lost := [name for name in tables if name not in marks]:
        raise click.ClickException(
            f"{page} has no place for the table {lost[0]}. Add the lines `<!-- {lost[0]} -->` and "
            "`<!-- end -->`."
        )
    page.write_text(rewrite(text, tables), "utf-8")
    return [name for name in marks if name not in tables]


def marked(page: str) -> dict[str, str]:
    """What lies between each `<!-- NAME -->` and its `<!-- end -->`."""
    return dict(_MARKED.findall(page))


def rewrite(page: str, tables: Mapping[str, str]) -> str:
    """Replace the marked parts that `tables` names."""
    return _MARKED.sub(
        lambda m: f"<!-- {m[1]} -->\n{tables[m[1]]}\n<!-- end -->" if m[1] in tables else m[0], page
    )
