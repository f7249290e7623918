"""The built-in voiceprint network: a 2-D ResNet, dilated 1-D blocks and attentive pooling."""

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


class _Block(nn.Module):
    """ResNet's basic block."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            convolution(channels, channels), convolution(channels, channels)[:2]
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(x + self.branch(x))


class VoiceNetwork(nn.Module):
    """(batch, frames, bands) log-mel energies to (batch, steps, 2·width).

    A step is four frames. It has a weight for each channel, and then the channels.
    """

    width = 768

    def __init__(self) -> None:
        super().__init__()
        narrow, wide, inner, reaches = 32, 64, 256, (1, 2, 3)
        self.stem = nn.Sequential(
            convolution(1, narrow, 5, (2, 2)),
            convolution(narrow, narrow, stride=(2, 1)),
            _Block(narrow),
            convolution(narrow, wide, stride=(1, 2)),
            _Block(wide),
            convolution(wide, wide, stride=(1, 2)),
            _Block(wide),
        )
        self.first = TimeDelay(wide * BUILT_IN_FRONT_END.bands // 8, inner)
        self.blocks = nn.ModuleList(Residual(TimeDelay(inner, inner, reach)) for reach in reaches)
        self.last = TimeDelay(inner * (1 + len(reaches)), self.width)
        self.attention = nn.Sequential(
            nn.Linear(self.width, 64), nn.Tanh(), nn.Linear(64, self.width)
        )

    def forward(self, log_mel: Tensor) -> Tensor:
        # Each band's mean stays in: it says much of a voice, and augmentation hides the microphone.
        x = self.stem(_levelled(log_mel)[..., None].permute(0, 3, 1, 2))
        depths = [self.first(x.permute(0, 2, 3, 1).flatten(2))]
        for block in self.blocks:
            depths.append(block(depths[-1]))
        x = self.last(torch.cat(depths, dim=2))
        return torch.cat([torch.exp(self.attention(x).float()), x.float()], dim=2)


class EmbeddingNetwork(nn.Module):
    """With the pooling and the linear head, which serving does outside the graph."""

    size = 256

    def __init__(self) -> None:
        super().__init__()
        self.frames = VoiceNetwork()
        self.head = nn.Sequential(
            nn.BatchNorm1d(2 * VoiceNetwork.width),
            nn.Linear(2 * VoiceNetwork.width, self.size, bias=False),
            nn.BatchNorm1d(self.size, affine=False),
        )

    def forward(self, log_mel: Tensor) -> Tensor:
        with torch.autocast(log_mel.device.type, torch.bfloat16):
            steps = self.frames(log_mel)
        embeddings: Tensor = self.head(pooled(steps))
        return embeddings
