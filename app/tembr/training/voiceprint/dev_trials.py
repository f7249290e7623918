"""Quick figures on other speakers, by plain cosine, for ranking training recipes.

Every two clips of a group are a trial, which steadies the figures of a small manifest. They are
higher than `tembr evaluate` gives, since that enrols from several clips and normalises its scores.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tembr.audio.degrade import (
    add_noise,
    clipped,
    one_of,
    piece_of,
    reverberated,
    synthetic_room,
    telephone,
)
from tembr.audio.resynthesis import suppressed, whispered
from tembr.core.metrics import Ranking
from tembr.core.sound.filterbank import BUILT_IN_FRONT_END
from tembr.core.types import RATE_HZ, Floats, Mask, Samples
from tembr.core.voiceprint.voiceprint import unit
from tembr.manifest import Clip
from tembr.training.voices import read_speech

_LONGEST_SAMPLES = 6 * RATE_HZ
_FALSE_ACCEPT_RATE = 0.01


class DevTrials:
    def __init__(self, clips: Sequence[Clip], noises: Sequence[Samples]) -> None:
        rng = np.random.default_rng(0)
        noises = noises or [rng.standard_normal(_LONGEST_SAMPLES, np.float32)]
        room = synthetic_room(rng)

        def noisy(samples: Samples, noise: Samples) -> Samples:
            return add_noise(samples, piece_of(noise, len(samples), rng), snr_db=10)

        on_one_side: dict[str, Callable[[Samples], Samples]] = {
            "clean": lambda samples: samples,
            "phone": telephone,
            "noisy": lambda samples: noisy(samples, one_of(noises, rng)),
            "short": lambda samples: samples[: 2 * RATE_HZ],
        }
        on_both_sides: dict[str, Callable[[Samples], Samples]] = {
            "phone": telephone,
            "room": lambda samples: reverberated(samples, room),
            "suppressor": lambda samples: suppressed(noisy(samples, noises[-1])),
            "clipping": clipped,
            "whisper": lambda samples: whispered(samples, rng),
        }
        speech = {clip: samples[:_LONGEST_SAMPLES] for clip, samples in read_speech(clips)}
        self._clips = list(speech)
        self._one_each = list({clip.speaker: row for row, clip in enumerate(speech)}.values())
        self._one_side = {
            name: [BUILT_IN_FRONT_END.log_mel(change(samples)) for samples in speech.values()]
            for name, change in on_one_side.items()
        }
        self._both_sides = {
            name: [
                BUILT_IN_FRONT_END.log_mel(change(speech[self._clips[row]]))
                for row in self._one_each
            ]
            for name, change in on_both_sides.items()
        }

    def _trials(self) -> Iterator[tuple[Mask, Mask]]:
        """Each group's (clips, clips) targets and impostors. Targets span sessions if they can."""
        speakers, sessions, groups = np.array(
            [(clip.speaker, clip.session, clip.group) for clip in self._clips]
        ).T
        own_sessions = defaultdict(set)
        for clip in self._clips:
            own_sessions[clip.speaker].add(clip.session)
        one_session = np.array([len(own_sessions[speaker]) == 1 for speaker in speakers])
        same = speakers[:, None] == speakers
        apart = ((sessions[:, None] != sessions) | one_session) & ~np.eye(len(same), dtype=bool)
        for group in np.unique(groups):
            inside = np.outer(groups == group, groups == group)
            if (inside & same & apart).any() and (inside & ~same).any():
                yield inside & same & apart, inside & ~same

    def figures(self, embed: Callable[[list[Floats]], Floats]) -> dict[str, float]:
        """The groups' mean EER with one side changed; then, with both sides changed alike, the
        share of impostors above the score that 1% of them reach on clean speech."""
        if not (trials := list(self._trials())):
            return {}
        heard = {name: unit(embed(log_mels)) for name, log_mels in self._one_side.items()}
        figures = {}
        for name, probes in heard.items():
            scores = heard["clean"] @ probes.T
            rates = [
                Ranking(scores[own | others], own[own | others]).equal_error_rate()
                for own, others in trials
            ]
            figures[f"EER, {name}"] = float(np.mean(rates))
        impostors = np.any([others for _, others in trials], axis=0)
        limit = np.quantile((heard["clean"] @ heard["clean"].T)[impostors], 1 - _FALSE_ACCEPT_RATE)
        for name, log_mels in self._both_sides.items():
            sides = unit(embed(log_mels))
            scores = (sides @ sides.T)[impostors[np.ix_(self._one_each, self._one_each)]]
            figures[f"Impostors, shared {name}"] = float(np.mean(scores > limit))
        return figures
