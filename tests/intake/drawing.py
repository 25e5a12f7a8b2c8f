"""Bull's-eyes drawn as a workstation would, sharing no code with the reader."""

import io

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont


def uptake(radius, angle_deg, defect_deg=250, depth=0.5, at=0.6):
    """A smooth heart with one defect. Angles run counterclockwise from 12 o'clock."""
    x, y = radius * np.sin(np.radians(angle_deg)), radius * np.cos(np.radians(angle_deg))
    x0, y0 = at * np.sin(np.radians(defect_deg)), at * np.cos(np.radians(defect_deg))
    dip = np.minimum(depth * np.exp(-((x - x0) ** 2 + (y - y0) ** 2) / 0.12), 1)
    return (1 - 0.3 * radius**2) * (1 - dip)


def truth(**defect):
    return uptake((np.arange(23)[:, None] + 0.5) / 23, np.arange(20) * 18, **defect)


def draw(colormap="gray", size=300, margin=20, background="black", ink="white", **defect):
    side = size + 2 * margin
    down, right = (np.mgrid[:side, :side] + 0.5 - side / 2) / (size / 2)
    radius = np.hypot(down, right)
    values = uptake(radius, np.degrees(np.arctan2(-right, -down)), **defect)
    disc = Image.fromarray(matplotlib.colormaps[colormap](values, bytes=True))
    picture = Image.new("RGBA", (side, side), background)
    picture.paste(disc, mask=Image.fromarray(radius <= 1))
    if ink:
        _overlay(ImageDraw.Draw(picture), side / 2, size / 2, ink, margin)
    return picture


def _overlay(pen, centre, radius, ink, margin):
    def at(fraction, angle_deg):
        angle = np.radians(angle_deg)
        return centre - radius * fraction * np.sin(angle), centre - radius * fraction * np.cos(
            angle
        )

    width, font = max(round(radius / 90), 1), ImageFont.load_default(radius / 8)
    for fraction in (0.25, 0.5, 0.75):
        pen.circle((centre, centre), radius * fraction, outline=ink, width=width)
    for inner, outer, count in ((0.25, 0.5, 4), (0.5, 0.75, 6), (0.75, 1, 6)):
        for angle_deg in np.arange(count) * 360 / count:
            border_deg = angle_deg + 180 / count
            pen.line([at(inner, border_deg), at(outer, border_deg)], ink, width)
            pen.text(at((inner + outer) / 2, angle_deg), "88", ink, font, "mm")
    pen.text((centre, centre), "100", ink, font, "mm")
    if margin:
        pen.text((3, 3), "Stress", "grey", font)


def saved(picture, kind="PNG", **options):
    stream = io.BytesIO()
    (picture if kind == "PNG" else picture.convert("RGB")).save(stream, kind, **options)
    return stream.getvalue()
