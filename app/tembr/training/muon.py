"""Muon (K. Jordan and others, 2024): momentum whose steps are orthogonalised.

It needs far fewer steps than Adam here. PyTorch's own takes matrices only, not kernels.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Five Newton–Schulz iterations bring every singular value near one. The result is scaled to
    the size of Adam's step, so that both share one learning rate."""
    _, rows, columns = matrices.shape
    x = (matrices.mT if rows > columns else matrices).bfloat16()
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    result: Tensor = (x.mT if rows > columns else x) * (0.2 * max(rows, columns) ** 0.5)
    return result


def _is_matrix(weight: Tensor) -> bool:
    return weight.ndim > 1 and min(weight.shape[:2]) > 1


class Muon:
    """Muon for the matrices and kernels; AdamW for the rest, and for any `tables` of rows."""

    def __init__(
        self, weights: Sequence[Tensor], tables: tuple[Tensor, ...] = (), *, weight_decay: float
    ) -> None:
        # Matrices of one shape step together, since an accelerator waits longer than it works.
        alike = defaultdict(list)
        for weight in filter(_is_matrix, weights):
            alike[weight.shape].append(weight)
        self._groups = list(alike.values())
        self._velocities = [torch.zeros_like(torch.stack(group)) for group in self._groups]
        others = [weight for weight in weights if not _is_matrix(weight)]
        self._adam = torch.optim.AdamW([*others, *tables], weight_decay=0.01, fused=True)
        self._weight_decay = weight_decay

    def state_dict(self) -> dict[str, Any]:
        return {"velocities": self._velocities, "adam": self._adam.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._velocities = state["velocities"]
        self._adam.load_state_dict(state["adam"])

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        for group, velocities in zip(self._groups, self._velocities, strict=True):
            gradients = torch.stack([weight.grad for weight in group if weight.grad is not None])
            velocities.lerp_(gradients, 1 - _MOMENTUM)
            steps = _orthogonalised(gradients.lerp(velocities, _MOMENTUM).flatten(2))
            for weight, step in zip(group, steps.reshape(gradients.shape), strict=True):
                weight.mul_(1 - learning_rate * self._weight_decay).sub_(step, alpha=learning_rate)
                weight.grad = None
        self._adam.param_groups[0]["lr"] = learning_rate
        self._adam.step()
        self._adam.zero_grad()
