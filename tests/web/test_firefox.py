"""The pictures' colours come from an SVG filter, which each browser draws in its own way."""

import numpy as np
import pytest

from harness.firefox import firefox
from tests import beating, pictures
from tests.web.rooms import COOKIE, new_session

CHOOSE = """(() => {{
  const control = document.getElementById("{}");
  control.value = "{}";
  for (const kind of ["input", "change"]) control.dispatchEvent(new Event(kind));
}})()"""


@pytest.fixture(scope="module")
def tab(embedded, tmp_path_factory):
    with firefox(tmp_path_factory.mktemp("firefox")) as opened:
        opened.set_cookie(COOKIE, new_session(embedded, "read"))
        yield opened


def pixels(tab, selector, nth=0):
    return pictures.rgb_of(tab.screenshot(selector, nth))


def test_maps_and_slices_have_their_colours(tab, embedded):
    files = [("files", (one.name, one.data)) for one in pictures.pair_with_defect("lateral")]
    study = embedded.analysed(files=files)
    tab.goto(f"{embedded.url}/room/studies/{study['id']}")
    pictures.assert_bullseyes_show("lateral", *pictures.discs(pixels(tab, ".eyes")))

    def tile(plane, row):
        strip = pixels(tab, f".plane.{plane} .slices", row)
        tiles = np.array_split(strip, 10 if plane == "short" else 5, axis=1)
        return tiles[len(tiles) // 2]

    pictures.assert_slices_show("lateral", tile)

    tab.evaluate(CHOOSE.format("numbers", "none"))
    mid_inferior = study["report"]["maps"][1]["segments"][9]["uptake"]
    for label, scale in (("Hot iron", "hot-iron"), ("Viridis", "viridis"), ("Cool", "pet")):
        tab.evaluate(CHOOSE.format("colours", label))
        [rest] = pictures.discs(pixels(tab, ".eyes .bullseye", 1))
        level = pictures.levels_by_side(rest, scale, radii=(0.55, 0.7))["bottom"]
        assert level == pytest.approx(2.55 * mid_inferior, abs=4), label


def test_the_gates_are_drawn_and_step(tab, embedded):
    study = beating.posted(embedded, wall="septal", still=True)
    tab.goto(f"{embedded.url}/room/studies/{study['id']}")
    for eye in range(4):
        assert beating.lowest_side(pixels(tab, ".contraction .bullseye", eye)) == "left"
    relaxed = beating.cavity_pixels(pixels(tab, ".cine svg"))
    tab.evaluate(CHOOSE.format("gate", 4))
    assert "gate 4 of 8" in tab.evaluate("document.querySelector('.cine span').textContent")
    assert beating.cavity_pixels(pixels(tab, ".cine svg")) < 0.8 * relaxed
