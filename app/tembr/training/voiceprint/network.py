"""The built-in voiceprint network: 2-D residual convolutions, then attentive pooling."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tembr.core.sound.filterbank import BUILT_IN_FRONT_END
from tembr.core.voiceprint.embedding import SMALLEST_VARIANCE
from tembr.training.layers import RELATIVE_FLOOR, Residual, TimeDelay, convolution, patches

_LEVEL_REACH_FRAMES = 100


def _levelled(log_mel: Tensor) -> Tensor:
    """Log energies against the level around them, so that a louder voice elsewhere is nothing."""
    energy = torch.exp(log_mel - log_mel.amax(dim=(1, 2), keepdim=True))
    level = functional.avg_pool1d(
        energy.mean(dim=2)[:, None],
        2 * _LEVEL_REACH_FRAMES + 1,
        stride=1,
        padding=_LEVEL_REACH_FRAMES,
        count_include_pad=False,
    )
    return torch.log(energy / level.transpose(1, 2) + RELATIVE_FLOOR) / 3 + 1


def pooled(weights: Tensor, vectors: Tensor) -> Tensor:
    """(batch, 2·channels): the weighted means, then deviations, as `core` pools them to serve."""
    shares = (weights / weights.sum(dim=1, keepdim=True)).transpose(1, 2)
    mean, square = ((shares @ each)[:, 0].float() for each in (vectors, vectors * vectors))
    return torch.cat([mean, (square - mean * mean).clamp(min=SMALLEST_VARIANCE).sqrt()], dim=1)


class _BandBias(nn.Module):
    """A kernel is the same at every frequency, so this tells the later ones where they are."""

    def __init__(self, channels: int, bands: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(1, channels, 1, bands))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.bias.to(x.dtype)


class VoiceNetwork(nn.Module):
    """(batch, frames, bands) log-mel energies to (batch, steps, 1 + channels).

    A step is eight frames. It has a weight, and then the outputs of the last two layers.
    """

    width = 1024

    def __init__(self) -> None:
        super().__init__()
        bands = BUILT_IN_FRONT_END.bands
        self.stem = nn.Sequential(
            convolution(8, 32),
            _BandBias(32, bands // 2),
            Residual(convolution(32, 32)),
            convolution(32, 64, stride=(1, 2)),
            Residual(convolution(64, 64)),
            convolution(64, 96, stride=(2, 2)),
            Residual(convolution(96, 96)),
            Residual(convolution(96, 96)),
            convolution(96, 128, stride=(1, 2)),
        )
        self.top = TimeDelay(128 * bands // 16, self.width)
        self.attention = nn.Sequential(nn.Linear(self.width, 64), nn.Tanh(), nn.Linear(64, 1))

    def layers(self, log_mel: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The weights, the top layer and the one under it, each (batch, steps, channels)."""
        # Each band's mean stays in: it says much of a voice, and augmentation hides the microphone.
        under = self.stem(patches(_levelled(log_mel))).permute(0, 2, 3, 1).flatten(2)
        top = self.top(under)
        return torch.exp(self.attention(top).float()), top, under

    def forward(self, log_mel: Tensor) -> Tensor:
        return torch.cat([each.float() for each in self.layers(log_mel)], dim=2)
