"""Layers that the voiceprint network and the speech detector share."""

import torch
from torch import Tensor, nn
from torch.nn import functional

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
