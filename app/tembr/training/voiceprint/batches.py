"""Batches in which each speaker is heard twice, in other words and other conditions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.fft
import torch
from torch import Tensor

from tembr.core.sound.filterbank import BUILT_IN_FRONT_END
from tembr.training.augment import Augmenter
from tembr.training.voiceprint.chance import Chance
from tembr.training.voiceprint.distortions import Distortions
from tembr.training.voiceprint.recipe import Recipe
from tembr.training.voiceprint.spectra import BINS, READ_SAMPLES, power_spectra
from tembr.training.voiceprint.tape import Tape
from tembr.training.voices import STEP_SAMPLES, Voice

_GROUP_CROPS = 8
_MOST_KINDS = 1500
_HOPS_SAMPLES = (140, 180)  # the tempo, against the front end's 160
_MOST_HIDDEN_BANDS = 10


def _with_bands_hidden(energies: Tensor, chance: Chance) -> Tensor:
    """Half of the crops lose a few neighbouring bands, so that none becomes indispensable."""
    crops, _, bands = energies.shape
    distances = torch.arange(bands, device=energies.device) - chance.uniform(0, bands, crops, 1, 1)
    widths = chance.uniform(-_MOST_HIDDEN_BANDS, _MOST_HIDDEN_BANDS, crops, 1, 1)
    return energies.where(2 * distances.abs() > widths, energies.mean(dim=2, keepdim=True) / 100)


class Batches:
    def __init__(
        self, voices: Sequence[Voice], augment: Augmenter, recipe: Recipe, device: torch.device
    ) -> None:
        self._recipe, self._device, self._shares = recipe, device, augment.shares
        self._tape = Tape(voices, device)
        self._groups = -(-min(recipe.speakers_per_batch, len(voices)) // _GROUP_CROPS)
        self._distortions = Distortions(
            replace(augment, microphone_depth_db=recipe.microphone_depth_db),
            min(recipe.steps * self._groups, _MOST_KINDS),
            np.random.default_rng(recipe.seed),
            device,
        )
        self._speeds = torch.tensor(recipe.speeds, device=device)
        self._filters = torch.tensor(BUILT_IN_FRONT_END.filters[:BINS], device=device)
        needed_samples = recipe.crop_frames * max(_HOPS_SAMPLES) + READ_SAMPLES
        self._crop_steps = scipy.fft.next_fast_len(-(-needed_samples // STEP_SAMPLES), real=True)
        self.classes = len(voices) * len(recipe.speeds)

    def at(self, step: int) -> tuple[Tensor, Tensor]:
        """(crops, frames, bands) log-mel energies, and each crop's class.

        The second half has the first half's twins.
        """
        recipe, groups = self._recipe, self._groups
        chance = Chance([recipe.seed, step], self._device)
        crops, speakers = self._tape.twins(groups * _GROUP_CROPS, self._crop_steps, chance)
        speed_numbers = chance.integers(len(recipe.speeds), groups).repeat(2)
        speeds = self._speeds[speed_numbers, None, None]
        shares = self._shares.scaled(recipe.harshness(step))

        crops = self._distortions.of_samples(
            crops.view(2 * groups, _GROUP_CROPS, -1), speeds, shares, chance
        )
        hop_samples = int(chance.rng.integers(*_HOPS_SAMPLES, endpoint=True))
        power = power_spectra(crops, speeds, recipe.crop_frames, hop_samples)
        power = self._distortions.of_spectra(power, shares, chance)
        energies = _with_bands_hidden((power @ self._filters).flatten(0, 1), chance)
        classes = speakers.view(-1, _GROUP_CROPS) * len(recipe.speeds) + speed_numbers[:, None]
        return energies.add_(1e-7).log_(), classes.flatten()
