"""Layers that the voiceprint network and the speech detector share."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tembr.core.sound.filterbank import BUILT_IN_FRONT_END

# Detail more than 45 dB under the recording's level is codec noise or digital silence.
RELATIVE_FLOOR = 3e-5


def convolution(
    inputs: int, outputs: int, size: int = 3, stride: tuple[int, int] = (1, 1)
) -> nn.Sequential:
    """Over (time, frequency), with normalisation and ReLU."""
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def patches(x: Tensor) -> Tensor:
    """(batch, frames, bands) to (batch, 8, frames / 4, bands / 2), the last frame repeated.

    A convolution over these is several times faster than a strided one over a single channel.
    """
    x = torch.cat([x, x[:, -1:], x[:, -1:], x[:, -1:]], dim=1)
    x = x[:, : x.shape[1] // 4 * 4].reshape(x.shape[0], -1, 4, BUILT_IN_FRONT_END.bands // 2, 2)
    return x.transpose(2, 3).flatten(3).permute(0, 3, 1, 2)


class TimeDelay(nn.Module):
    """A layer on (batch, time, channels) that also sees the frames `reach` before and after.

    Written as a matrix product, it trains twice as fast on a processor as a 1-D convolution.
    """

    def __init__(self, inputs: int, outputs: int, reach: int = 0) -> None:
        super().__init__()
        self.reach = reach
        self.linear = nn.Linear(inputs * (3 if reach else 1), outputs, bias=False)
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        if self.reach:
            padded = functional.pad(x, (0, 0, self.reach, self.reach))
            x = torch.cat([padded[:, : -2 * self.reach], x, padded[:, 2 * self.reach :]], dim=2)
        y = torch.relu(self.norm(self.linear(x.flatten(0, 1))))
        return y.reshape(x.shape[0], -1, self.linear.out_features)


class Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        branch: Tensor = super().forward(input)  # type: ignore[no-untyped-call]
        return input + branch
