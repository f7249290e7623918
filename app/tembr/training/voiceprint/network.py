"""The built-in voiceprint network: a 2-D stem, dilated 1-D blocks and attentive pooling."""

import torch
from torch import Tensor, nn

from tembr.core.sound.filterbank import BUILT_IN_FRONT_END
from tembr.core.voiceprint.embedding import SMALLEST_VARIANCE
from tembr.training.layers import RELATIVE_FLOOR, Residual, TimeDelay, convolution


def _levelled(log_mel: Tensor) -> Tensor:
    """(batch, frames, bands) log energies, made independent of the recording's gain."""
    energy = torch.exp(log_mel - log_mel.amax(dim=(1, 2), keepdim=True))
    return torch.log(energy / energy.mean(dim=(1, 2), keepdim=True) + RELATIVE_FLOOR) / 3


def pooled(steps: Tensor) -> Tensor:
    """(batch, 2·channels): the weighted means, then deviations, as `core` pools them to serve."""
    weights, vectors = steps.chunk(2, dim=2)
    weighted = weights / weights.sum(dim=1, keepdim=True) * vectors
    mean, square = weighted.sum(dim=1), (weighted * vectors).sum(dim=1)
    return torch.cat([mean, (square - mean * mean).clamp(min=SMALLEST_VARIANCE).sqrt()], dim=1)


class VoiceNetwork(nn.Module):
    """(batch, frames, bands) log-mel energies to (batch, steps, 2·width).

    A step is four frames. It has a weight for each channel, and then the channels.
    """

    width = 768

    def __init__(self) -> None:
        super().__init__()
        stem, inner = 32, 256
        self.stem = nn.Sequential(
            convolution(1, stem, 5, (2, 2)),
            Residual(convolution(stem, stem)),
            convolution(stem, 2 * stem, stride=(2, 2)),
            Residual(convolution(2 * stem, 2 * stem)),
            convolution(2 * stem, 2 * stem, stride=(1, 2)),
        )
        self.blocks = nn.Sequential(
            TimeDelay(2 * stem * BUILT_IN_FRONT_END.bands // 8, inner),
            *(Residual(TimeDelay(inner, inner, reach)) for reach in (1, 2, 3)),
            TimeDelay(inner, self.width),
        )
        self.attention = nn.Sequential(
            nn.Linear(self.width, 64), nn.Tanh(), nn.Linear(64, self.width)
        )

    def forward(self, log_mel: Tensor) -> Tensor:
        # Each band's mean stays in: it says much of a voice, and augmentation hides the microphone.
        x = self.stem(_levelled(log_mel)[:, None].contiguous(memory_format=torch.channels_last))
        x = self.blocks(x.permute(0, 2, 3, 1).flatten(2))
        return torch.cat([torch.exp(self.attention(x).float()), x.float()], dim=2)
