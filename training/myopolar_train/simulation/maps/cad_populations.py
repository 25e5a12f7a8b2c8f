"""Who is in the cohorts of Miller et al., 2023 (Tables 1 and 2), drawn at any size."""

from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.optimize import brentq

from myopolar.domain.study import Floats
from myopolar.imaging.logistic import expit
from myopolar.imaging.segments import Flags

Quartiles = tuple[float, float, float]

_QUARTILES_APART = 1.349  # standard deviations
# The paper gives no table by outcome, so these are ours: with CAD, without, and low likelihood.
_OLDER_YEARS = np.array([0.0, -4, -9])
_FEMALE_LOG_ODDS = np.array([0.0, 0.9, 1.4])


@dataclass(frozen=True, slots=True)
class Population:
    """A column of the paper's tables. Counts are of patients."""

    sites: str  # a letter each
    by_vessel_count: tuple[int, int, int]  # one, two and three obstructed arteries
    by_vessel: tuple[int, int, int]  # LAD, LCx, RCA
    unobstructed: int
    low_likelihood: int
    women: int
    age: tuple[float, float]  # mean and standard deviation
    bmi: Quartiles
    upright_tpd: Quartiles
    supine_tpd: Quartiles

    @property
    def size(self) -> int:
        return sum(self.by_vessel_count) + self.unobstructed + self.low_likelihood


TRAINING: Final = Population(
    sites="ABC",
    by_vessel_count=(241, 171, 109),
    by_vessel=(371, 273, 266),
    unobstructed=307,
    low_likelihood=0,
    women=274,
    age=(64.0, 11.6),
    bmi=(25.4, 28.7, 32.3),
    upright_tpd=(3.1, 7.3, 14.7),
    supine_tpd=(3.7, 8.4, 16.3),
)
# Further patients of the training sites, who are in neither table.
TRAINING_LOW_LIKELIHOOD: Final = 186
EXTERNAL: Final = Population(
    sites="D",
    by_vessel_count=(80, 69, 48),
    by_vessel=(138, 111, 113),
    unobstructed=135,
    low_likelihood=179,
    women=280,
    age=(60.8, 12.2),
    bmi=(25.9, 29.9, 34.0),
    upright_tpd=(0.6, 2.2, 9.0),
    supine_tpd=(0.9, 3.1, 10.7),
)


class People(NamedTuple):
    """n patients."""

    obstructed: Flags  # (n, 3)
    low_likelihood: Flags
    female: Flags
    age: Floats
    bmi: Floats


def draw_people(rng: Generator, population: Population, n: int) -> People:
    """Outcomes come in the table's proportions, and the rest is drawn at random."""
    alone = np.eye(3, dtype=bool)
    patterns = np.vstack([alone, ~alone, np.ones((1, 3), bool), np.zeros((2, 3), bool)])
    counts = [*_pattern_counts(population), population.unobstructed, population.low_likelihood]
    places = (rng.permutation(n) + 0.5) * population.size / n
    kinds = np.searchsorted(np.cumsum(counts), places)
    group = np.maximum(kinds - (len(patterns) - 3), 0)

    log_odds, women = _FEMALE_LOG_ODDS[group], population.women / population.size
    shift = brentq(lambda shift: expit(log_odds + shift).mean() - women, -9, 9)
    older, (mean, sd) = _OLDER_YEARS[group], population.age
    age = rng.normal(mean + older - older.mean(), np.sqrt(sd**2 - older.var()))
    low, median, high = np.log(population.bmi)
    return People(
        obstructed=patterns[kinds],
        low_likelihood=kinds == len(patterns) - 1,
        female=rng.random(n) < expit(log_odds + shift),
        age=age.clip(18, 98),
        bmi=rng.lognormal(median, (high - low) / _QUARTILES_APART, n),
    )


def _pattern_counts(population: Population) -> list[float]:
    """Patients with each artery alone, with each pair, and with all three.

    Table 2 gives only margins. This is the table of greatest entropy that has them, in which an
    artery alone and the pair without it have the same product for every artery.
    """
    _, pairs, triples = population.by_vessel_count
    excess = np.array(population.by_vessel, float) - pairs - triples  # alone, less pairs without it

    def pairs_without(product: float) -> Floats:
        return np.asarray(np.sqrt(excess**2 / 4 + product) - excess / 2)

    without = pairs_without(brentq(lambda product: pairs_without(product).sum() - pairs, 0, 1e6))
    return [*(without + excess), *without, triples]
