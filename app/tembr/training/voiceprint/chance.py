"""The random choices of one training step, which a resumed run makes alike."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor


class Chance:
    """Tensors are drawn on their device, so that an accelerator never has to report back."""

    def __init__(self, seed: Sequence[int], device: torch.device) -> None:
        self.rng = np.random.default_rng(seed)
        self._device = device
        self._generator = torch.Generator(device).manual_seed(int(self.rng.integers(2**62)))

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        empty = torch.empty(shape, device=self._device)
        return empty.uniform_(low, high, generator=self._generator)

    def gain(self, low_db: float, high_db: float, *shape: int) -> Tensor:
        return torch.pow(10, self.uniform(low_db / 20, high_db / 20, *shape))

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self._generator, device=self._device)

    def integers(self, count: int, *shape: int) -> Tensor:
        return torch.randint(count, shape, generator=self._generator, device=self._device)

    def some(self, rows: int, share: float) -> Iterator[tuple[slice, int]]:
        """Neighbouring rows and their count, unless that is none: this share of all on average."""
        if count := min(int(share * rows + self.rng.random()), rows):
            start = int(self.rng.integers(rows - count + 1))
            yield slice(start, start + count), count
