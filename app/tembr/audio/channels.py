"""Finds the speech in each channel of a recording, and chooses the speaker's."""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import combinations

import numpy as np

from tembr.audio.decode import Block, require_channel, widened
from tembr.audio.echo import MOST_LAG_FRAMES, EchoFilter, lagged_products
from tembr.core.errors import TembrError
from tembr.core.sound.detector import SpeechDetector
from tembr.core.sound.passages import HOP_SAMPLES, Passage, PassageStream
from tembr.core.sound.speech import Speech, SpeechCollector
from tembr.core.types import FRAMES_PER_SECOND, Floats

# Two microphones on one talker correlate above 0.9, and two talkers under 0.4.
_SAME_SPEECH_CORRELATION = 0.65
# Less than this on a second channel is a click or a breath, and not a party to the call.
_OTHER_SIDE_FRAMES = 0.3 * FRAMES_PER_SECOND


def _envelope_products(heard: Sequence[Passage], own: Sequence[Passage]) -> Floats:
    """(channels, channels, lags): how alike the band envelopes move while anyone speaks."""
    products = np.zeros((len(own), len(own), 2 * MOST_LAG_FRAMES + 1))
    active = np.any([side.is_speech for side in own], axis=0)
    if len(own) == 1 or not active.any():
        return products
    envelopes = []
    for with_echo, side in zip(heard, own, strict=True):
        is_echo = with_echo.is_speech & ~side.is_speech
        envelope = np.exp(side.log_mel / 2, dtype=np.float64) * ~is_echo[:, None]
        envelopes.append((envelope - envelope[active].mean(axis=0)) * active[:, None])
    for index, envelope in enumerate(envelopes):
        products[index, index] = np.square(envelope).sum()
    for first, second in combinations(range(len(own)), 2):
        if own[first].is_speech.any() and own[second].is_speech.any():
            pair = lagged_products(envelopes[first], envelopes[second])
            products[first, second] = products[second, first] = pair
    return products


class _Sides:
    """All the channels, in step. Even those that are not wanted, since they may echo."""

    def __init__(self, detector: SpeechDetector, channel: int | None, first_frame: int) -> None:
        self._detector, self._channel = detector, channel
        self._streams = [PassageStream(detector, first_frame)]
        self._collectors = [SpeechCollector()]
        self._without_echo = EchoFilter()
        self._speech_frames: Floats = np.zeros(1)
        self._products: Floats = np.zeros((1, 1, 1))

    def __len__(self) -> int:
        return len(self._streams)

    @property
    def enough(self) -> bool:
        """Several channels to choose from are read to the end: the other party may speak late."""
        channel = 0 if self._channel is None and len(self) == 1 else self._channel
        return channel is not None and channel < len(self) and self._collectors[channel].full

    def feed(self, block: Block, checkpoint: Callable[[], None]) -> None:
        if len(self) == 1 < len(block.samples):
            self._spread(len(block.samples))
        fed = []
        for stream, samples in zip(self._streams, widened(block, len(self)).samples, strict=True):
            checkpoint()
            fed.append(stream.feed(np.asarray(samples, np.float32)))
        for passages in zip(*fed, strict=True):
            checkpoint()
            for index, passage in enumerate(self._compared(passages)):
                # With no channel of that number yet, the first may still become it.
                if self._channel in (None, index) or len(self) == 1:
                    self._collectors[index].add(passage)

    def _spread(self, channels: int) -> None:
        """What was heard in mono so far belongs to every channel."""
        require_channel(self._channel, channels)
        for _ in range(1, channels):
            shared = {id(self._detector): self._detector}
            self._streams.append(deepcopy(self._streams[0], shared))
            self._collectors.append(deepcopy(self._collectors[0]))

    def _compared(self, heard: Sequence[Passage]) -> Sequence[Passage]:
        own = self._without_echo(heard)
        if self._channel is None and len(own) > 1:
            self._speech_frames = self._speech_frames + [side.is_speech.sum() for side in own]
            self._products = self._products + _envelope_products(heard, own)
        return own

    def _only_talker(self) -> int:
        """The loudest channel with speech. Mixing would cancel sides of opposed polarity."""
        products = self._products.max(axis=2)
        talking = np.flatnonzero(self._speech_frames >= _OTHER_SIDE_FRAMES).tolist()
        loudest: int = max(talking, key=lambda i: products[i, i], default=0)
        for other in talking:
            scale = np.sqrt(products[loudest, loudest] * products[other, other])
            if products[loudest, other] < _SAME_SPEECH_CORRELATION * scale:
                first, second = sorted((loudest, other))
                raise TembrError(
                    "ambiguous_channel",
                    f"Channels {first} and {second} hold different speech, as in a two-sided "
                    "call. Set `channel` to the one with the speaker (0 is the first).",
                )
        return loudest

    def finish(self) -> Speech:
        require_channel(self._channel, len(self))
        rests = self._compared([stream.rest() for stream in self._streams])
        channel = self._only_talker() if self._channel is None else self._channel
        return replace(self._collectors[channel].speech(rests[channel]), channel=channel)


def find_speech(
    blocks: Iterable[Block],
    detector: SpeechDetector,
    channel: int | None,
    first_frame: int = 0,
    checkpoint: Callable[[], None] = lambda: None,
) -> Speech:
    """`first_frame` is where the blocks begin in their recording."""
    sides = _Sides(detector, channel, first_frame)
    block_ends, clipped_shares = [first_frame * HOP_SAMPLES], []
    for block in blocks:
        sides.feed(block, checkpoint)
        block_ends.append(block_ends[-1] + block.samples.shape[1])
        clipped_shares.append(block.clipped_share)
        if sides.enough:
            break
    speech = sides.finish()
    shares = np.array([each[speech.channel % len(each)] for each in clipped_shares])
    # Silence sits at its own peak, so only the blocks with speech count.
    spoken = np.searchsorted(block_ends[1:], speech.frame_numbers[speech.is_speech] * HOP_SAMPLES)
    return replace(speech, clipped_share=float(shares[spoken].max(initial=0)))
