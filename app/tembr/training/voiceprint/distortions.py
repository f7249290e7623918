"""Rooms, noises, microphones and lines for whole batches, on the device that trains.

Crops come as (groups, crops, …), and a group shares its conditions. A network that counts those as
voice then picks a speaker of the same group in place of the twin.
"""

import numpy as np
import torch
from torch import Tensor

from tembr.audio.degrade import CURVE_HZ, PACKET_SAMPLES, microphone, rms
from tembr.core.sound.passages import HOP_SAMPLES
from tembr.core.types import RATE_HZ
from tembr.training.augment import ROOM_SAMPLES, Augmenter, Shares
from tembr.training.voiceprint.chance import Chance
from tembr.training.voiceprint.spectra import READ_SAMPLES, envelopes, power_spectra

_NOISE_SAMPLES = 4 * RATE_HZ
_LINE_EDGE_HZ = 3900


class Distortions:
    def __init__(
        self, augment: Augmenter, kinds: int, rng: np.random.Generator, device: torch.device
    ) -> None:
        """Keeps so many `kinds` of room and of noise to draw from, and more microphones."""
        rooms = [np.pad(augment.room(rng), (0, ROOM_SAMPLES))[:ROOM_SAMPLES] for _ in range(kinds)]
        noises = [augment.noise(_NOISE_SAMPLES, rng) for _ in range(kinds)]
        curves = [microphone(rng, depth_db=augment.microphone_depth_db) for _ in range(10 * kinds)]
        self._rooms, self._noises, self._microphones, self._hz = (
            torch.tensor(np.array(rows), dtype=torch.float32, device=device)
            for rows in (rooms, [noise / rms(noise) for noise in noises], curves, CURVE_HZ + 10)
        )

    def of_samples(self, crops: Tensor, speeds: Tensor, shares: Shares, chance: Chance) -> Tensor:
        """For (groups, crops, samples) that will be played at `speeds`. It overwrites them."""
        groups, size, length = crops.shape
        for some, count in chance.some(groups, shares.room):
            rooms = torch.fft.rfft(self._rooms[chance.integers(len(self._rooms), count, 1)], length)
            crops[some] = torch.fft.irfft(torch.fft.rfft(crops[some]) * rooms)
        crops /= crops.norm(dim=2, keepdim=True) / length**0.5 + 1e-6
        for some, count in chance.some(groups, shares.noise):
            kinds = chance.integers(len(self._noises), count, 1)
            starts = chance.integers(_NOISE_SAMPLES - length, count, size)
            noises = self._noises.unfold(1, length, 1)[kinds, starts]
            crops[some].addcmul_(noises, chance.gain(-30, -4, count, 1, 1))
        for some, count in chance.some(groups, shares.clipping):
            limits = chance.uniform(0.5, 3, count, 1, 1)
            crops[some].clamp_(-limits, limits)
        curves = self._microphones[chance.integers(len(self._microphones), groups, 1)]
        for some, count in chance.some(groups, shares.line):
            curves[some].mul_(self._telephone_bands(count, chance))
            # Noise that follows the signal stands for a codec, as in ITU-T P.810.
            noises = chance.normal(count, size, length).mul_(chance.gain(-45, -12, count, 1, 1))
            crops[some].addcmul_(crops[some], noises)
        crops = _coloured(crops, curves, speeds)
        for some, count in chance.some(groups, shares.packet_loss):
            packets = crops[some].view(count, size, -1, PACKET_SAMPLES)
            lost_share = chance.uniform(0.03, 0.3, count, 1, 1, 1)
            packets *= chance.uniform(0, 1, *packets.shape[:3], 1) > lost_share
        return crops

    def of_spectra(self, power: Tensor, shares: Shares, chance: Chance) -> Tensor:
        """For (groups, crops, frames, bins). It overwrites them."""
        groups, size, frames, _ = power.shape
        for some, _ in chance.some(groups, shares.whisper):
            breath = chance.normal(1, size, frames * HOP_SAMPLES + READ_SAMPLES)
            breath_power = power_spectra(breath, breath.new_ones(1, 1, 1), frames, HOP_SAMPLES)
            power[some] = envelopes(power[some]) * (breath_power / breath_power.mean(dim=(1, 2)))
        for some, count in chance.some(groups, shares.suppressor):
            magnitude = power[some].sqrt()
            quietest = magnitude.sum(dim=3, keepdim=True).argsort(dim=2)[:, :, : frames // 5]
            noise = magnitude.take_along_dim(quietest, dim=2).mean(dim=2, keepdim=True)
            left = magnitude - chance.uniform(1, 3.5, count, 1, 1, 1) * noise
            power[some] = left.maximum(magnitude * chance.gain(-40, -12, count, 1, 1, 1)).square()
        return power

    def _telephone_bands(self, count: int, chance: Chance) -> Tensor:
        steepness = chance.uniform(4, 14, count, 1, 1)
        below = (chance.uniform(100, 380, count, 1, 1) / self._hz) ** steepness
        above = (self._hz / chance.uniform(3200, _LINE_EDGE_HZ, count, 1, 1)) ** (3 * steepness)
        return ((1 + below) * (1 + above)).rsqrt() * (self._hz < _LINE_EDGE_HZ)


def _coloured(crops: Tensor, curves: Tensor, speeds: Tensor) -> Tensor:
    """The gains lie at `CURVE_HZ` once the crops are played at their speeds."""
    spectra, last = torch.fft.rfft(crops), len(CURVE_HZ) - 1
    points = torch.linspace(0, last, spectra.shape[2], device=crops.device) * speeds
    coloured: Tensor = torch.fft.irfft(
        spectra * curves.gather(2, points.round().long().clamp(max=last))
    )
    return coloured
