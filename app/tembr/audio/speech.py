"""The speech of one recording: what every model is given."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import soxr

from tembr.audio.decode import Block, require_channel
from tembr.core.errors import TembrError
from tembr.core.sound.detector import SpeechDetector
from tembr.core.sound.filterbank import BUILT_IN_FRONT_END
from tembr.core.sound.quality import Quality, bandwidth_hz, snr_db
from tembr.core.types import (
    FRAMES_PER_SECOND,
    NARROW_RATE_HZ,
    RATE_HZ,
    Floats,
    Mask,
    Samples,
    Seconds,
)
from tembr.core.voiceprint.model import Voiceprint, VoiceprintModel, embed

MIN_SPEECH_SECONDS = 0.5
MAX_SPEECH_SECONDS = 120
# Pauses up to twice this long stay in: the models were trained on speech with its pauses.
_MARGIN_FRAMES = 30
_USUAL_RMS = 0.05
_HOP = BUILT_IN_FRONT_END.hop_samples
_OVERLAP = BUILT_IN_FRONT_END.frame_samples - _HOP
# Two microphones on one talker correlate above 0.9, and two talkers under 0.4.
_SAME_SPEECH_CORRELATION = 0.65
# Less than this on a second channel is a click or a breath, and not a party to the call.
_OTHER_SIDE_FRAMES = 30


@dataclass(frozen=True, eq=False)
class Speech:
    samples: Samples  # at 16 kHz, without the long pauses
    log_mel: Floats  # (frames, bands) of the built-in front end
    is_speech: Mask  # (frames,); false in the short pauses
    clipped_share: float

    @cached_property
    def seconds(self) -> Seconds:
        return int(self.is_speech.sum()) / FRAMES_PER_SECOND

    @cached_property
    def narrow_samples(self) -> Samples:
        return np.asarray(soxr.resample(self.samples, RATE_HZ, NARROW_RATE_HZ))

    @cached_property
    def quality(self) -> Quality:
        hops = self.samples[_OVERLAP // 2 :][: len(self.is_speech) * _HOP].reshape(-1, _HOP)
        return Quality(
            speech_seconds=self.seconds,
            snr_db=snr_db(hops, self.is_speech),
            clipped_share=round(self.clipped_share, 4),
            bandwidth_hz=bandwidth_hz(self.log_mel[self.is_speech]),
        )

    @property
    def digest(self) -> str:
        """The same for the same samples, whatever file they came in."""
        return hashlib.sha256(self.samples.tobytes()).hexdigest()

    def voiceprint(self, model: VoiceprintModel) -> Voiceprint:
        front_end, log_mel = model.front_end, self.log_mel
        if front_end != BUILT_IN_FRONT_END:
            # At a usual level, so that very quiet speech does not sink under the energy floor.
            log_mel = front_end.log_mel(self.samples * np.float32(_USUAL_RMS / self.samples.std()))
        return Voiceprint.of(embed(model.graph, front_end.normalise(log_mel)), self.quality)


class _Channel:
    """Gathers one channel's speech, block by block, up to the most that is used."""

    def __init__(self, detector: SpeechDetector) -> None:
        self._detector = detector
        self._unframed = self._tail = np.zeros(0, np.float32)
        self._hops = [np.zeros(0, np.float32)]
        self._log_mel: list[Floats] = [np.zeros((0, BUILT_IN_FRONT_END.bands), np.float32)]
        self._is_speech = [np.zeros(0, bool)]
        self._clipped_share = 0.0
        self.speech_frames = 0

    @property
    def full(self) -> bool:
        return self.speech_frames >= MAX_SPEECH_SECONDS * FRAMES_PER_SECOND

    def add(self, block: Floats, clipped_share: float) -> tuple[Floats, Mask]:
        samples = np.concatenate([self._unframed, block], dtype=np.float32)
        log_mel = BUILT_IN_FRONT_END.log_mel(samples)
        self._unframed = samples[len(log_mel) * _HOP :].copy()
        is_speech = self._detector(log_mel)
        if is_speech.any() and not self.full:
            near = np.convolve(is_speech, np.ones(2 * _MARGIN_FRAMES + 1))
            keep = near[_MARGIN_FRAMES:-_MARGIN_FRAMES] > 0
            room = MAX_SPEECH_SECONDS * FRAMES_PER_SECOND - self.speech_frames
            keep &= np.cumsum(is_speech) <= room
            self._hops.append(samples[: len(keep) * _HOP].reshape(-1, _HOP)[keep].ravel())
            self._tail = samples[(np.flatnonzero(keep)[-1] + 1) * _HOP :][:_OVERLAP].copy()
            self._log_mel.append(log_mel[keep])
            self._is_speech.append(is_speech[keep])
            self._clipped_share = max(self._clipped_share, clipped_share)
        self.speech_frames += int(is_speech.sum())
        return log_mel, is_speech

    def speech(self) -> Speech:
        return Speech(
            np.concatenate([*self._hops, self._tail]),
            np.concatenate(self._log_mel),
            np.concatenate(self._is_speech),
            self._clipped_share,
        )


def _envelope_products(analysed: list[tuple[Floats, Mask]]) -> Floats:
    """(channels, channels): how alike the channels' band envelopes move while anyone speaks."""
    active = np.any([is_speech for _, is_speech in analysed], axis=0)
    if not active.any():
        return np.zeros((len(analysed), len(analysed)))
    envelopes = np.exp(np.array([log_mel[active] for log_mel, _ in analysed], np.float64) / 2)
    flat = (envelopes - envelopes.mean(axis=1, keepdims=True)).reshape(len(analysed), -1)
    return np.asarray(flat @ flat.T)


def _only_talker(channels: list[_Channel], products: Floats) -> _Channel:
    """The loudest channel with speech. Mixing would cancel sides of opposed polarity."""
    talking = [i for i, side in enumerate(channels) if side.speech_frames >= _OTHER_SIDE_FRAMES]
    if not talking:
        return channels[0]
    loudest = max(talking, key=lambda i: products[i, i])
    for other in talking:
        scale = np.sqrt(products[loudest, loudest] * products[other, other])
        if products[loudest, other] < _SAME_SPEECH_CORRELATION * scale:
            first, second = sorted((loudest, other))
            raise TembrError(
                "ambiguous_channel",
                f"Channels {first} and {second} hold different speech, as in a two-sided call. "
                "Set `channel` to the one with the speaker (0 is the first).",
            )
    return channels[loudest]


def find_speech(blocks: Iterable[Block], detector: SpeechDetector, channel: int | None) -> Speech:
    channels: list[_Channel] = []
    products = np.zeros((1, 1))
    for block in blocks:
        require_channel(block, channel)
        wanted = range(len(block.samples)) if channel is None else [channel]
        channels = channels or [_Channel(detector) for _ in wanted]
        analysed = [
            side.add(block.samples[index], float(block.clipped_share[index]))
            for side, index in zip(channels, wanted, strict=True)
        ]
        # Several channels are read to the end, since the other party may speak late.
        if len(channels) > 1:
            products = products + _envelope_products(analysed)
        elif channels[0].full:
            break
    return _only_talker(channels, products).speech()


def speech_of(samples: Samples, detector: SpeechDetector) -> Speech:
    """For samples that are already in memory."""
    return find_speech([Block(samples[None], np.zeros(1))], detector, 0)
