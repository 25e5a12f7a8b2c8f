"""Cayley graph filters (Levie et al., 2019)."""

import torch
from torch import Tensor, nn

from myopolar.domain.study import Floats
from myopolar_train.models.perfusion.graph import Clusters, laplacian
from myopolar_train.models.perfusion.spectral import SpectralLayer


class CayleyLayer(SpectralLayer):
    """c₀ + 2 Re Σ cₖ Cᵏ, with C = (hL − i)(hL + i)⁻¹ and a learned zoom h.

    The coefficients are c₀, then the real and the imaginary part of each cₖ.
    """

    frequencies: Tensor

    def __init__(
        self, adjacency: Floats, clusters: Clusters, order: int, channels: int, filters: int
    ) -> None:
        terms = 1 + 2 * order
        start = torch.randn(terms, channels, filters) / (2 * terms * channels) ** 0.5
        super().__init__(laplacian(adjacency), clusters, start)
        self.keep("frequencies", self.eigenvalues)
        self.order = order
        self.log_zoom = nn.Parameter(torch.zeros(()))  # the zoom must stay positive

    def basis(self) -> Tensor:
        # C has modulus 1, so its powers are turns by multiples of one angle.
        angle = 2 * torch.atan(self.log_zoom.exp() * self.frequencies) - torch.pi
        terms = [torch.ones_like(angle)]
        for k in range(1, self.order + 1):
            terms += [2 * torch.cos(k * angle), -2 * torch.sin(k * angle)]
        return torch.stack(terms, dim=1)

    def plain_terms(self, signals: Tensor) -> list[Tensor]:
        zoomed = self.log_zoom.exp() * self.laplacian.to_dense()
        i = 1j * torch.eye(len(zoomed), device=zoomed.device)
        transform = torch.linalg.solve(zoomed + i, zoomed - i)
        terms, power = [signals], signals.to(transform.dtype)
        for _ in range(self.order):
            power = transform @ power
            terms += [2 * power.real, -2 * power.imag]
        return terms
