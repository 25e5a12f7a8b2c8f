import shutil
from pathlib import Path

import pytest
from click import ClickException
from click.testing import CliRunner

from benchmarks.accuracy.__main__ import main
from benchmarks.accuracy.pages import PAGES, marked, update_page

DOCS = Path(__file__).parents[2] / "docs" / "validation"


def test_every_page_with_measured_tables_has_a_regenerator_and_no_empty_table():
    pages = {page.stem: marked(page.read_text("utf-8")) for page in DOCS.glob("*.md")}
    assert {name for name, tables in pages.items() if tables} == set(PAGES)
    assert all("|" in text for tables in pages.values() for text in tables.values())


def test_only_the_measured_tables_change_and_none_is_dropped(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("A\n<!-- one -->\n<!-- end -->\nB\n<!-- two -->\nold\n<!-- end -->\n")
    assert update_page(page, {"one": r"| \1 |"}) == ["two"]
    assert marked(page.read_text()) == {"one": "| \\1 |\n", "two": "old\n"}
    with pytest.raises(ClickException, match="no place for the table three"):
        update_page(page, {"three": "| 3 |"})


def test_without_patient_data_the_tables_on_patients_stay(tmp_path):
    page = Path(shutil.copy(DOCS / "site.md", tmp_path))
    arguments = ["site", "--docs", str(tmp_path)]
    result = CliRunner().invoke(main, arguments, env={"MYOPOLAR_TEST_DATA": None})
    assert "kept site-spectf" in result.output
    assert page.read_bytes() == (DOCS / "site.md").read_bytes()


def test_a_missing_page_is_refused_before_anything_is_measured(tmp_path):
    result = CliRunner().invoke(main, ["model", "--docs", str(tmp_path)])
    assert result.exit_code == 2
    assert "give --docs" in result.output
