import matplotlib
import numpy as np
import pytest
from PIL import Image, ImageOps
from pydicom import uid

from myopolar.domain.errors import RefusedError, TooLargeError
from myopolar.imaging.segments import segment_means
from tests.intake.drawing import draw, saved, uptake
from tests.intake.exports import converted, image, inspect, read, spect


def error(data, scale=None, **defect):
    """The worst segment's error, as a share of the scale."""
    (polar,) = read({"picture": data}, "stress", raw_uptake=True, scale=scale).maps
    assert polar.form == "picture"
    radii = (np.arange(23)[:, None, None] + 0.5) / 23
    across_each_sector = np.arange(20)[:, None] * 18 + np.arange(-8, 9, 2)
    drawn = uptake(radii, across_each_sector, **defect).mean(axis=2)
    return np.abs(segment_means(polar.values - drawn)).max()


def capture(picture):
    rgb = np.asarray(picture.convert("RGB"))
    colour = {"SamplesPerPixel": 3, "PhotometricInterpretation": "RGB", "PlanarConfiguration": 0}
    size = {"Rows": picture.height, "Columns": picture.width}
    return image(uid.SecondaryCaptureImageStorage, rgb, **colour, **size)


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
@pytest.mark.parametrize(
    "look",
    [
        {"colormap": "gray", "ink": "white"},
        {"colormap": "gray", "ink": "black", "margin": 0},
        {"colormap": "hot", "ink": "black", "background": "white", "size": 900},
        {"colormap": "jet", "ink": "white", "size": 200},
        {"colormap": "inferno", "ink": "lime", "background": "#00000000"},
    ],
    ids=str,
)
def test_lines_and_digits_are_ignored(look, kind):
    assert error(saved(draw(**look), kind), look["colormap"]) < 0.025


def test_a_basal_defect_as_dark_as_the_background_does_not_move_the_disc():
    defect = {"depth": 2, "at": 0.95, "defect_deg": 180}
    assert error(saved(draw(ink=None, **defect)), **defect) < 0.02


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_the_frame_of_a_panel_is_ignored(kind):
    assert error(saved(ImageOps.expand(draw("hot"), 2, "silver"), kind), "hot") < 0.025


def test_a_supplied_scale_sixteen_bits_and_secondary_capture():
    colours = matplotlib.colormaps["copper"](np.linspace(0, 1, 32), bytes=True)[:, :3].tolist()
    assert error(saved(draw("copper")), colours) < 0.02
    deep = np.asarray(draw().convert("L")).astype(np.uint16) * 257
    assert error(saved(Image.fromarray(deep))) < 0.02
    assert error(capture(draw("hot")), "Hot") < 0.02


@pytest.mark.parametrize(
    "command", ["dcmcjpeg +eb", "dcmcjpeg +e1", "dcmcjpls", "dcmcrle", "dcmquant +pc 256"]
)
def test_a_compressed_or_palette_capture(command, tmp_path):
    assert error(converted(command, capture(draw("jet", size=200)), tmp_path), "jet") < 0.025


def side_by_side():
    both = Image.new("RGBA", (680, 340), "black")
    for left in (0, 340):
        both.paste(draw(), (left, 0))
    return both


@pytest.mark.parametrize(
    ("picture", "scale", "cause"),
    [
        (draw("jet"), None, "do not lie on"),
        (draw("jet"), "hot", "do not lie on"),
        (draw("hot"), "hot-iron", "do not lie on"),
        (draw("gray"), "pet", "do not lie on"),
        (draw(), "sunset", "unknown scale"),
        (side_by_side(), None, "one whole, round"),
        (draw().crop((0, 0, 340, 260)), None, "one whole, round"),
        (draw().resize((340, 260)), None, "one whole, round"),
        (Image.new("L", (200, 200), 90), None, "one whole, round"),
    ],
)
def test_other_pictures_are_refused(picture, scale, cause):
    with pytest.raises(RefusedError, match=cause):
        error(saved(picture), scale)


def test_a_picture_must_be_stated_raw_uptake():
    with pytest.raises(RefusedError, match="raw_uptake"):
        inspect({"stress.png": saved(draw())})


def test_the_statement_can_come_in_a_file():
    files = {"stress.png": saved(draw("hot")), "m.json": '{"raw_uptake": true, "scale": "hot"}'}
    assert inspect(files).heavy


def test_a_picture_in_an_export_is_used_only_by_name():
    files = {"IM": spect(), "SC": capture(draw())}
    assert not read(files, raw_uptake=True).maps
    assert read(files, maps=[{"file": "SC", "phase": "rest", "raw_uptake": True}]).maps


def test_size_and_truncation_are_found_before_decoding():
    with pytest.raises(TooLargeError, match="pixels"):
        inspect([saved(Image.new("1", (5000, 5000)))], "rest", raw_uptake=True)
    with pytest.raises(RefusedError, match="damaged"):
        inspect([saved(draw())[:-500]], "rest", raw_uptake=True)
