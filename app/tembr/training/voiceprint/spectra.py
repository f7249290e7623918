"""The front end's power spectra for whole batches, with each group played at its own speed."""

import math

import torch
from torch import Tensor

from tembr.core.sound.filterbank import BUILT_IN_FRONT_END

BINS = BUILT_IN_FRONT_END.fft_size // 2  # the one at half the rate is in no mel band
READ_SAMPLES = 704  # for a frame at the highest speed
# Cepstra of up to 2 ms hold the formants, and not the pitch of any voice.
_FULL_CEPSTRA, _CEPSTRA = 20, 32
_SMALLEST_POWER = 1e-3


def power_spectra(crops: Tensor, speeds: Tensor, frames: int, hop_samples: int) -> Tensor:
    """(groups, crops, frames, BINS) of (groups, crops, samples), as if played at (groups, 1, 1).

    The window and the frequencies are stretched in place of the samples, which is exact and makes
    it one matrix product. The tempo is left to `hop_samples`.
    """
    times = torch.arange(READ_SAMPLES, device=crops.device)[:, None]
    times = times / (BUILT_IN_FRONT_END.frame_samples * speeds)
    hamming = (0.54 - 0.46 * torch.cos(math.tau * times)) * (times < 1)
    phases = math.tau * (times * torch.arange(BINS, device=crops.device)).frac()
    basis = hamming * torch.cat([phases.cos(), phases.sin()], dim=2)
    emphasised = crops[..., 1:].sub(crops[..., :-1], alpha=BUILT_IN_FRONT_END.preemphasis)
    framed = emphasised.unfold(2, READ_SAMPLES, hop_samples)[:, :, :frames]
    real, imaginary = (framed.flatten(1, 2) @ basis).view(*framed.shape[:3], -1).chunk(2, dim=3)
    return real.square().addcmul_(imaginary, imaginary)


def envelopes(power: Tensor) -> Tensor:
    """The spectra without their harmonics."""
    orders = torch.arange(_CEPSTRA, device=power.device)
    bins = torch.arange(BINS, device=power.device) + 0.5
    cosines = torch.cos(math.pi / BINS * orders[:, None] * bins)
    fade = ((orders - _FULL_CEPSTRA) / (_CEPSTRA - _FULL_CEPSTRA)).clamp(min=0)
    lifter = torch.cos(math.pi / 2 * fade).square() * (1 + (orders > 0)) / BINS
    return ((power + _SMALLEST_POWER).log() @ cosines.T * lifter @ cosines).exp()
