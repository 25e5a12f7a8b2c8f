"""The report types as `myopolar` exports them: they print as text, and a notebook draws them."""

from html import escape

from myopolar.domain import mde, report
from myopolar.reports.text import as_text

_FIGURE = (
    '<figure style="margin:0;width:236px;text-align:center">{svg}<figcaption>{title}</figcaption>'
    "</figure>"
)
_ROW = (
    '<div style="display:flex;flex-wrap:wrap;gap:8px;padding:8px;width:fit-content;'
    'background:#000;color:#fff;font-family:sans-serif">{figures}</div>'
)


class Report(report.Report):
    """The opinion on a perfusion study."""

    def __str__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        from myopolar.reports.drawing.bullseyes import bullseyes
        from myopolar.reports.drawing.raster import PRINT_SCALE
        from myopolar.reports.drawing.svg import DRAW

        figures = "".join(
            _FIGURE.format(svg=DRAW["bullseye"](eye), title=escape(eye.title))
            for eye in bullseyes(self, PRINT_SCALE)
        )
        return f"{_ROW.format(figures=figures)}<pre>{escape(str(self))}</pre>"


class MdeReport(mde.MdeReport):
    """The opinion on a delayed-enhancement study."""

    def __str__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(str(self))}</pre>"


_TYPES: dict[str, type[Report | MdeReport]] = {"perfusion": Report, "mde": MdeReport}


def for_notebook(plain: report.Report | mde.MdeReport) -> Report | MdeReport:
    """The same report, as the exported type."""
    return _TYPES[plain.kind].model_construct(**dict(plain))
