"""The polar map as a graph, and its coarsening."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from myopolar.domain.anatomy import NODES, RINGS, SECTORS
from myopolar.domain.study import Floats

Clusters = NDArray[np.int64]  # (coarse nodes, pooling size): the fine nodes that each one pools


def polar_adjacency() -> Floats:
    """Unit edges between neighbours along a ring and along a sector."""
    nodes = np.arange(NODES).reshape(RINGS, SECTORS)
    adjacency = np.zeros((NODES, NODES))
    adjacency[nodes, np.roll(nodes, 1, axis=1)] = 1
    adjacency[nodes[1:], nodes[:-1]] = 1
    return adjacency + adjacency.T


def polar_eigenvectors() -> tuple[Floats, Floats]:
    """Those of one sector's Laplacian and of one ring's. Their products are the whole map's."""
    adjacency = polar_adjacency()
    parts = adjacency[::SECTORS, ::SECTORS], adjacency[:SECTORS, :SECTORS]
    radial, around = (np.linalg.eigh(laplacian(part)).eigenvectors for part in parts)
    return radial, around


def laplacian(adjacency: Floats) -> Floats:
    """D − A."""
    difference: Floats = np.diag(adjacency.sum(axis=1)) - adjacency
    return difference


def scaled_laplacian(adjacency: Floats) -> Floats:
    """With its spectrum brought into [−1, 1], where Chebyshev polynomials are bounded."""
    unscaled = laplacian(adjacency)
    scaled: Floats = 2 * unscaled / np.linalg.eigvalsh(unscaled)[-1] - np.eye(len(adjacency))
    return scaled


def graclus(adjacency: Floats, size: int, rng: Generator) -> Clusters:
    """Clusters of `size` nodes, a power of two, by repeated greedy matching (Dhillon, 2007).

    A node left without a partner is listed twice. That stands in for the usual fake node, and
    cannot win a maximum that the real one would not.
    """
    clusters = np.arange(len(adjacency))[:, None]
    while clusters.shape[1] < size:
        pairs = _match(coarsened(adjacency, clusters), rng)
        clusters = clusters[pairs].reshape(len(pairs), -1)
    return clusters


def coarsened(adjacency: Floats, clusters: Clusters) -> Floats:
    """The graph of the clusters. An edge weighs as much as the edges it replaces."""
    members = np.zeros((len(clusters), len(adjacency)))
    np.put_along_axis(members, clusters, 1, axis=1)
    coarse: Floats = members @ adjacency @ members.T
    np.fill_diagonal(coarse, 0)
    return coarse


def _match(adjacency: Floats, rng: Generator) -> Clusters:
    inverse_degree = 1 / adjacency.sum(axis=1)
    normalised_cut = adjacency * (inverse_degree[:, None] + inverse_degree)
    free = np.ones(len(adjacency), dtype=bool)
    pairs = []
    for node in rng.permutation(len(adjacency)):
        if free[node]:
            gains = normalised_cut[node] * free
            partner = gains.argmax() if gains.any() else node
            free[[node, partner]] = False
            pairs.append((node, partner))
    return np.array(pairs)
