"""The ways in which a stolen recording is played again, for measuring the replay guard."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import av
import numpy as np

from tembr.audio import codecs, degrade
from tembr.core.sound.speech import Speech
from tembr.core.types import FRAMES_PER_SECOND, RATE_HZ, Samples, Seconds

_FRAME_SAMPLES = RATE_HZ // FRAMES_PER_SECOND
_WHOLE_SECONDS = 10
_TRIMMED_SECONDS = 1.5
_SLOWEST, _FASTEST = 0.95, 1.05
_ROOM_SNR_DB = 15


def at_tempo(samples: Samples, tempo: float) -> Samples:
    """Faster or slower at the same pitch."""
    graph = av.filter.Graph()
    source = graph.add_abuffer(format="flt", sample_rate=RATE_HZ, layout="mono")
    graph.link_nodes(source, graph.add("atempo", str(tempo)), graph.add("abuffersink")).configure()
    frame = av.AudioFrame.from_ndarray(np.array(samples)[None], "flt", "mono")
    frame.sample_rate = RATE_HZ
    graph.push(frame)
    graph.push(None)
    pieces = []
    while True:
        try:
            pieces.append(graph.pull().to_ndarray()[0])
        except av.EOFError:
            return np.concatenate(pieces)


def _piece(samples: Samples, speech: Speech, seconds: Seconds, rng: np.random.Generator) -> Samples:
    """That much of the speech, or all there is, with the pauses in it."""
    spoken = speech.frame_numbers[speech.is_speech] * _FRAME_SAMPLES
    frames = min(round(seconds * FRAMES_PER_SECOND), len(spoken) - 1)
    first, jitter = rng.integers(len(spoken) - frames), rng.integers(_FRAME_SAMPLES)
    return samples[spoken[first] + jitter : spoken[first + frames] + jitter]


@dataclass(frozen=True)
class Replayer:
    """Makes up any of these sounds that it is not given."""

    noises: Sequence[Samples] = ()
    rooms: Sequence[Samples] = ()  # impulse responses
    loudspeakers: Sequence[Samples] = ()  # the same

    def replays(
        self, samples: Samples, speech: Speech, rng: np.random.Generator
    ) -> Iterator[tuple[str, Samples]]:
        """Each kind's name and its replay, of a recording and the speech found in it."""
        whole = _piece(samples, speech, _WHOLE_SECONDS, rng)
        for name, change in self._changes(rng).items():
            yield name, change(whole)
            yield (
                f"{name}, {_TRIMMED_SECONDS} s",
                change(_piece(samples, speech, _TRIMMED_SECONDS, rng)),
            )
        for seconds in (1.0, 0.6):
            yield f"copy, {seconds} s", _piece(samples, speech, seconds, rng)
        # Played backwards, the recording is the same voice on the same line, and yet unheard.
        piece = _piece(samples, speech, _TRIMMED_SECONDS, rng)
        yield (
            f"spliced, {_TRIMMED_SECONDS} s",
            np.insert(whole[::-1], rng.integers(len(whole)), piece),
        )

    def _changes(self, rng: np.random.Generator) -> dict[str, Callable[[Samples], Samples]]:
        return {
            "copy": lambda x: x,
            "phone": degrade.telephone,
            "gsm": codecs.gsm,
            **({"amr": codecs.amr} if shutil.which("sox") else {"g723": codecs.g723}),
            "opus": codecs.opus,
            "mp3": codecs.mp3,
            "speed": lambda x: degrade.played_at(x, rng.uniform(_SLOWEST, _FASTEST)),
            "tempo": lambda x: at_tempo(x, rng.uniform(_SLOWEST, _FASTEST)),
            "speed and gsm": lambda x: codecs.gsm(
                degrade.played_at(x, rng.uniform(_SLOWEST, _FASTEST))
            ),
            "room": lambda x: self.played_aloud(x, rng),
            "room and gsm": lambda x: codecs.gsm(self.played_aloud(x, rng)),
        }

    def played_aloud(self, samples: Samples, rng: np.random.Generator) -> Samples:
        """Through a loudspeaker and a room with noise in it."""
        if self.loudspeakers:
            samples = degrade.reverberated(samples, degrade.one_of(self.loudspeakers, rng))
        else:
            samples = degrade.coloured(samples, degrade.microphone(rng, depth_db=6))
        room = degrade.one_of(self.rooms or [degrade.synthetic_room(rng)], rng)
        source = degrade.one_of(self.noises or [rng.standard_normal(RATE_HZ, np.float32)], rng)
        noise = degrade.piece_of(source, len(samples), rng)
        return degrade.add_noise(degrade.reverberated(samples, room), noise, snr_db=_ROOM_SNR_DB)
