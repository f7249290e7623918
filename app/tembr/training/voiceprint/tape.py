"""All training speech in one tensor, speaker after speaker and session after session."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from tembr.training.voiceprint.chance import Chance
from tembr.training.voices import STEP_SAMPLES, Voice


class Tape:
    def __init__(self, voices: Sequence[Voice], device: torch.device) -> None:
        clips = [
            each.clips[row] for each in voices for row in np.argsort(each.sessions, stable=True)
        ]
        self._steps = torch.cat([torch.from_numpy(clip).half() for clip in clips]).to(device)
        self._steps = self._steps.view(-1, STEP_SAMPLES)
        lengths = np.array([sum(map(len, each.clips)) // STEP_SAMPLES for each in voices])
        self._lengths = torch.tensor(lengths, device=device)
        self._starts = self._lengths.cumsum(0) - self._lengths
        # Long speakers and those with several sessions have more to teach, but must not crowd out
        # the many short ones.
        shares = lengths**0.7 * np.array([len(set(each.sessions)) for each in voices]) ** 0.3
        self._bounds = torch.tensor(np.cumsum(shares / shares.sum())[:-1], device=device).float()

    def twins(self, count: int, steps: int, chance: Chance) -> tuple[Tensor, Tensor]:
        """(2·count, samples) crops and their speakers. The second half has the first half's twins.

        Twins lie opposite each other in a speaker's speech, and so in two sessions if it has them.
        """
        speakers = torch.bucketize(chance.uniform(0, 1, count), self._bounds).repeat(2)
        lengths = self._lengths[speakers, None]
        places = chance.uniform(0, 1, count, 1)
        places = torch.cat([places, places + chance.uniform(0.4, 0.6, count, 1)])
        # Each crop jumps once, so that the few words of a speaker seldom come in the same order.
        along = torch.arange(steps, device=speakers.device)
        jumped = along > chance.uniform(0.25 * steps, 0.75 * steps, 2 * count, 1)
        places = places + jumped * chance.uniform(-0.2, 0.2, 2 * count, 1)
        rows = self._starts[speakers, None] + ((places * lengths).long() + along) % lengths
        return self._steps[rows].flatten(1).float(), speakers
