"""A site's normal limits, drawn towards the starter's as far as its normal maps are few."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import get_args

import numpy as np

from myopolar.domain.anatomy import NODES
from myopolar.domain.patient import Sex
from myopolar.domain.study import Floats, PolarMap
from myopolar.imaging.normal_limits import NormalLimits
from myopolar.inference.manifest import MIN_PER_CLASS
from myopolar.inference.perfusion.normal_database import NormalDatabase
from myopolar.inference.perfusion.scope import Protocol, protocol_for, protocols_of
from myopolar_train.core.cases import Case

# How many of the site's maps a prior is worth. Cameras differ in their mean by about as much as
# patients do, so the site soon outweighs it. A spread takes many more maps to measure.
_MEAN_PRIOR_MAPS = 2
_SPREAD_PRIOR_MAPS = 10
_SEX_PRIOR_MAPS = 10


def normal_maps(
    cases: Sequence[Case], protocols: Collection[Protocol]
) -> dict[Protocol, list[tuple[Case, PolarMap]]]:
    """Maps of studies read as normal, or of low-likelihood patients with no abnormal read."""
    found = defaultdict(list)
    for case in cases:
        labels = case.labels
        if labels.abnormal is False or (labels.abnormal is None and labels.low_likelihood):
            for polar, said in zip(case.study.maps, labels.maps, strict=True):
                if not said.abnormal and (protocol := protocol_for(polar, protocols)):
                    found[protocol].append((case, polar))
    return found


def with_enough_normals(cases: Sequence[Case], scope: Collection[Protocol] = ()) -> list[Protocol]:
    """The protocols of `scope`, or else of the cases, that can have limits of their own."""
    scope = scope or protocols_of(polar for case in cases for polar in case.study.maps)
    return [
        protocol
        for protocol, maps in normal_maps(cases, scope).items()
        if len({case.patient for case, _ in maps}) >= MIN_PER_CLASS
    ]


def site_limits(
    cases: Sequence[Case], starter: NormalDatabase, protocols: Collection[Protocol] | None = None
) -> NormalDatabase:
    """The starter's, and the site's own for `protocols`: by default, all with enough normals."""
    wanted = with_enough_normals(cases) if protocols is None else protocols
    of_site: dict[tuple[Protocol, Sex | None], NormalLimits] = {}
    for protocol, maps in normal_maps(cases, wanted).items():
        values = np.array([polar.values for _, polar in maps], float).reshape(-1, NODES)
        sexes = np.array([case.study.identity.patient.sex for case, _ in maps], object)
        segmental = protocol.form == "segments"
        general = starter.limits_for(protocol.phase, None, segmental)
        pooled = of_site[protocol, None] = _shrunk(values, general, _MEAN_PRIOR_MAPS)
        by_sex = {s: starter.limits_for(protocol.phase, s, segmental).mean for s in get_args(Sex)}
        # The pooled limits already lean towards whichever sex the site has more of.
        mix = np.mean([by_sex.get(sex, general.mean) for sex in sexes], axis=0)
        for sex, mean in by_sex.items():
            prior = NormalLimits(
                pooled.mean * mean / mix, pooled.deviation, pooled.segment_deviation, segmental
            )
            of_site[protocol, sex] = _shrunk(values[sexes == sex], prior, _SEX_PRIOR_MAPS)
    return NormalDatabase(starter.groups, of_site)


def _shrunk(values: Floats, prior: NormalLimits, mean_prior_maps: int) -> NormalLimits:
    if (count := len(values)) < 2:
        return prior
    own = NormalLimits.fit(values, bool(prior.segmental))
    unbiased = np.sqrt(count / (count - 1))  # maps lie closer to their own mean than new ones will

    def spread(ours: Floats, theirs: Floats) -> Floats:
        # The site's overall spread is soon known, and only its pattern needs the prior.
        ours = ours * unbiased
        level = _between(
            ours.mean(keepdims=True), theirs.mean(keepdims=True), count, mean_prior_maps
        )
        return _between(ours, theirs * level / theirs.mean(), count, _SPREAD_PRIOR_MAPS)

    return NormalLimits(
        _between(own.mean, prior.mean, count, mean_prior_maps),
        spread(own.deviation, prior.deviation),
        spread(own.segment_deviation, prior.segment_deviation),
        prior.segmental,
    )


def _between(own: Floats, prior: Floats, count: int, prior_count: int) -> Floats:
    return (count * own + prior_count * prior) / (count + prior_count)
