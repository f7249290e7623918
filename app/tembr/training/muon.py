"""Muon (K. Jordan and others, 2024): momentum whose steps are orthogonalised.

It needs far fewer steps than Adam here. PyTorch's own takes matrices only, not kernels.
"""

import torch
from torch import Tensor

_MOMENTUM = 0.95


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Five Newton–Schulz iterations bring every singular value near one."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if tall else matrix).bfloat16()
    x = x / (x.norm() + 1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x
    result: Tensor = x.T if tall else x
    return result


def _is_matrix(weight: Tensor) -> bool:
    return weight.ndim > 1 and min(weight.shape[:2]) > 1


class Muon:
    """Muon for the matrices and kernels; AdamW for the rest, and for any `tables` of rows."""

    def __init__(
        self, weights: list[Tensor], tables: tuple[Tensor, ...] = (), *, weight_decay: float
    ) -> None:
        self._weights = [weight for weight in weights if _is_matrix(weight)]
        self._velocities = [torch.zeros_like(weight) for weight in self._weights]
        others = [weight for weight in weights if not _is_matrix(weight)]
        self._adam = torch.optim.AdamW([*others, *tables], weight_decay=0.01, fused=True)
        self._weight_decay = weight_decay

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        for weight, velocity in zip(self._weights, self._velocities, strict=True):
            assert weight.grad is not None
            velocity.lerp_(weight.grad, 1 - _MOMENTUM)
            direction = weight.grad.lerp(velocity, _MOMENTUM).reshape(len(weight), -1)
            # This scale gives the step the size of Adam's, so both share one learning rate.
            size = 0.2 * max(direction.shape) ** 0.5
            weight.mul_(1 - learning_rate * self._weight_decay)
            weight.sub_(
                _orthogonalised(direction).reshape(weight.shape), alpha=learning_rate * size
            )
            weight.grad = None
        self._adam.param_groups[0]["lr"] = learning_rate
        self._adam.step()
        self._adam.zero_grad()
