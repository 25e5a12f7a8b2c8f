"""The whole analysis of delayed-enhancement studies."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from myopolar.domain.display import Display
from myopolar.domain.mde import PATTERNS, MdeReport, MdeStudy, SliceReport, SliceView, Stack
from myopolar.domain.outcome import Outcome
from myopolar.domain.report import ModelInfo, Opinion, Verdict
from myopolar.imaging.mde import resampling
from myopolar.imaging.mde.showing import grey_squares
from myopolar.inference.bundle import Bundle
from myopolar.inference.gpu import choose_processor
from myopolar.inference.manifest import CLASSIFIER, LOCATOR, READER
from myopolar.inference.mde.impression import findings, impression, why_unread
from myopolar.inference.mde.opinions import Opinions, opine
from myopolar.inference.mde.scoring import Network, Networks, score
from myopolar.inference.runtime import open_session
from myopolar.settings import Device

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

_SHOWN_SIDE = 128
_DECIMALS = 4


class MdeAnalyser:
    """An MDE bundle, loaded and ready."""

    def __init__(self, bundle: Bundle, device: Device = "auto", threads: int = 1) -> None:
        manifest = bundle.mde
        names = [name for name in (LOCATOR, READER, CLASSIFIER) if name in manifest.served_files()]
        processor = choose_processor(bundle, device)
        sessions = [open_session(bundle.files[name], processor, threads) for name in names]
        locator, reader, *classifier = map(_network, sessions)
        self.networks = Networks(locator, reader, next(iter(classifier), None), manifest.close_up)
        self.provider: str = sessions[-1].get_providers()[0]
        self.calibration = manifest.calibration
        self.model = ModelInfo(
            name=manifest.name,
            version=manifest.version,
            sha256=bundle.sha256,
            provider=self.provider,
        )

    def analyse(self, studies: Sequence[MdeStudy]) -> list[Outcome]:
        """One at a time: a study's slices are a batch by themselves."""
        return [self._report(study) for study in studies]

    def _report(self, study: MdeStudy) -> Outcome:
        """Score the slices, and report if enough of them can be read."""
        scores = score(study.stack, self.networks)
        opinions = opine(scores, self.calibration)
        display = _display(study.stack, scores.rings)
        positive = opinions.study >= self.calibration.study.threshold
        if not is_diagnostic(opinions.patterns, positive):
            reason = why_unread(opinions.patterns, scores.wrong_contrast)
            return Outcome("nondiagnostic", reason=reason, display=display)
        slices = self._slices(study.stack, scores.rings, opinions)
        of_study, classes = self.calibration.study, self.calibration.classes
        quality = [*study.findings, *findings(slices, classes)]
        doubted = any(finding.code.doubts_normal for finding in quality)
        verdict: Verdict = "abnormal" if positive else "equivocal" if doubted else "normal"
        report = MdeReport(
            model=self.model,
            verdict=verdict,
            abnormal=Opinion(
                probability=round(opinions.study, _DECIMALS),
                positive=positive,
                threshold=of_study.threshold,
                evidence=of_study.evidence,
                provisional=of_study.provisional,
            ),
            classes=classes,
            slices=slices,
            series=list(study.series),
            quality=quality,
            impression=impression(verdict, slices, classes, study.findings),
        )
        return Outcome("done", report, display=display)

    def _slices(
        self, stack: Stack, rings: list[resampling.Ring], opinions: Opinions
    ) -> list[SliceReport]:
        classes = self.calibration.classes
        centres = (np.array(rings)[:, :2] / stack.spacing_mm).round(1).tolist()
        enhancement = opinions.enhancement.round(_DECIMALS).tolist()
        return [
            SliceReport(
                number=index + 1,
                pattern=pattern,
                probabilities={
                    name: round(probability, 2 * _DECIMALS)
                    for name, probability in zip(
                        PATTERNS, opinions.probabilities[index], strict=True
                    )
                    if name in classes
                },
                enhancement=None if pattern == "nondiagnostic" else enhancement[index],
                centre=centres[index],
            )
            for index, pattern in enumerate(opinions.patterns)
        ]


def is_diagnostic(patterns: Sequence[str], positive: bool) -> bool:
    """A negative study needs most of its slices to be readable, and a positive one a third."""
    share = 1 - patterns.count("nondiagnostic") / len(patterns)
    return share > (0.33 if positive else 0.5)


def _network(session: "InferenceSession") -> Network:
    return lambda images: session.run(None, {"images": images})


def _display(stack: Stack, rings: list[resampling.Ring]) -> Display:
    squares, window = grey_squares(stack, rings, _SHOWN_SIDE)
    view = partial(SliceView, side=_SHOWN_SIDE, width_mm=resampling.SQUARE_MM, window=window)
    return Display(slices=[view(grey=square.tobytes()) for square in squares])
