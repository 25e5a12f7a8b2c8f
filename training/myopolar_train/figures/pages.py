"""Which function measures the tables of which page of the docs."""

import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Final

from myopolar.domain.errors import RefusedError
from myopolar_train.figures.tables import marked, rewrite

# From the folder of public patient data, if there is one, to each table by the name of its mark.
Regenerator = Callable[[Path | None], dict[str, str]]

# By name, as most of them import PyTorch.
PAGES: Final = {
    "site": "myopolar_train.adaptation.figures:site_tables",
    "model": "myopolar_train.figures.starter:starter_tables",
    "mde": "myopolar_train.mde.summary:tables",
    "ventricle": "myopolar_train.ventricle.figures:tables",
    "cad": "myopolar_train.cad.figures:tables",
    "spier": "myopolar_train.spier.figures:spier_tables",
}


def regenerator(name: str) -> Regenerator:
    """Import one page's function."""
    found: Regenerator = pkgutil.resolve_name(PAGES[name])
    return found


def update_page(page: Path, tables: dict[str, str]) -> list[str]:
    """Write the tables in. Returns the marks that got none, and stay as they were."""
    text = page.read_text("utf-8")
    marks = marked(text)
    if lost := [name for name in tables if name not in marks]:
        raise RefusedError(
            f"{page} has no place for the table {lost[0]}. Add the lines `<!-- {lost[0]} -->` and "
            "`<!-- end -->`."
        )
    page.write_text(rewrite(text, tables), "utf-8")
    return [name for name in marks if name not in tables]
