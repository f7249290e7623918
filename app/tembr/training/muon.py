"""Muon (K. Jordan and others, 2024): momentum whose steps are orthogonalised.

It needs far fewer steps than Adam here. PyTorch's own takes matrices only, not kernels.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
# The cost grows with the square of a matrix's rows, so a large one is taken in blocks.
_BLOCK_ROWS = 256


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Five Newton–Schulz iterations bring every singular value near one. The result is scaled to
    the size of Adam's step, so that both share one learning rate."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if tall else matrix).bfloat16()
    x = x / (x.norm() + 1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    result: Tensor = (x.T if tall else x) * (0.2 * max(matrix.shape) ** 0.5)
    return result


def _is_matrix(weight: Tensor) -> bool:
    return weight.ndim > 1 and min(weight.shape[:2]) > 1


class Muon:
    """Muon for the matrices and kernels; AdamW for the rest, and for any `tables` of rows."""

    def __init__(
        self, weights: Sequence[Tensor], tables: tuple[Tensor, ...] = (), *, weight_decay: float
    ) -> None:
        self._weights = [weight for weight in weights if _is_matrix(weight)]
        self._velocities = [torch.zeros_like(weight) for weight in self._weights]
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
        for weight, velocity in zip(self._weights, self._velocities, strict=True):
            assert weight.grad is not None
            velocity.lerp_(weight.grad, 1 - _MOMENTUM)
            direction = weight.grad.lerp(velocity, _MOMENTUM).reshape(len(weight), -1)
            step = torch.cat(
                [_orthogonalised(rows) for rows in torch.split(direction, _BLOCK_ROWS)]
            )
            weight.mul_(1 - learning_rate * self._weight_decay)
            weight.sub_(step.reshape(weight.shape), alpha=learning_rate)
            weight.grad = None
        self._adam.param_groups[0]["lr"] = learning_rate
        self._adam.step()
        self._adam.zero_grad()
