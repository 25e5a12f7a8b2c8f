"""A site's score for a map: the network's opinion, joined with the deficit below its own limits."""

import numpy as np

from app.domain.study import Floats
from app.inference.manifest import Blend


def blended(blend: Blend, scores: Floats, burdens: Floats) -> Floats:
    """(n, 21) logits of maps and their parts, and each map's `deficit_burden`, to new logits.

    A part keeps the chance that the network gave it if the map is abnormal. So it rises and falls
    with its map, and a map that is abnormal by its deficits still says where.
    """
    of_map = (blend.network * scores[:, 0] + blend.deficit * burdens + blend.intercept)[:, None]
    given_map = np.minimum(_log_chance(scores[:, 1:]) - _log_chance(scores[:, :1]), 0)
    of_parts = np.minimum(given_map + _log_chance(of_map), -1e-12)
    return np.hstack([of_map, of_parts - np.log(-np.expm1(of_parts))])


def _log_chance(logits: Floats) -> Floats:
    return -np.logaddexp(0, -logits)
