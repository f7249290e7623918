"""The built-in voiceprint network: a 2-D stem, dilated 1-D blocks and attentive pooling."""

import torch
from torch import Tensor, nn

from tembr.core.sound.filterbank import BUILT_IN_FRONT_END
from tembr.training.layers import RELATIVE_FLOOR, Residual, TimeDelay, convolution

EMBEDDING_SIZE = 192


def _levelled(log_mel: Tensor) -> Tensor:
    """(batch, frames, bands) log energies, made independent of the recording's gain."""
    energy = torch.exp(log_mel - log_mel.amax(dim=(1, 2), keepdim=True))
    return torch.log(energy / energy.mean(dim=(1, 2), keepdim=True) + RELATIVE_FLOOR)


class VoiceNetwork(nn.Module):
    """(batch, frames, bands) log-mel energies to (batch, embedding)."""

    def __init__(self) -> None:
        super().__init__()
        stem, width, bands = 32, 256, BUILT_IN_FRONT_END.bands
        self.stem = nn.Sequential(
            convolution(1, stem, 5, (2, 2)),
            Residual(convolution(stem, stem)),
            convolution(stem, 2 * stem, stride=(2, 2)),
            Residual(convolution(2 * stem, 2 * stem)),
            convolution(2 * stem, 2 * stem, stride=(1, 2)),
        )
        self.blocks = nn.Sequential(
            TimeDelay(2 * stem * bands // 8, width),
            *(Residual(TimeDelay(width, width, reach)) for reach in (1, 2, 3)),
            TimeDelay(width, 3 * width),
        )
        self.attention = nn.Sequential(
            nn.Linear(3 * width, 64), nn.Tanh(), nn.Linear(64, 3 * width)
        )
        self.embedding = nn.Sequential(
            nn.BatchNorm1d(6 * width),
            nn.Linear(6 * width, EMBEDDING_SIZE, bias=False),
            nn.BatchNorm1d(EMBEDDING_SIZE, affine=False),
        )

    def pooled(self, log_mel: Tensor) -> Tensor:
        # Each band's mean stays in: it says much of a voice, and augmentation hides the microphone.
        x = _levelled(log_mel)
        x = self.stem(x[:, None].contiguous(memory_format=torch.channels_last) / 3)
        x = self.blocks(x.permute(0, 2, 3, 1).flatten(2))  # (batch, time, channels)
        weights = torch.softmax(self.attention(x).float(), dim=1)
        x = x.float()
        mean = (weights * x).sum(dim=1)
        variance = (weights * x * x).sum(dim=1) - mean * mean
        return torch.cat([mean, variance.clamp(min=1e-4).sqrt()], dim=1)

    def forward(self, log_mel: Tensor) -> Tensor:
        embedding: Tensor = self.embedding(self.pooled(log_mel))
        return embedding
