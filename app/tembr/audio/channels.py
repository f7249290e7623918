"""Finds the speech in each channel of a recording, and chooses the speaker's."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from tembr.audio.decode import Block, require_channel
from tembr.core.errors import TembrError
from tembr.core.sound.detector import SpeechDetector
from tembr.core.sound.passages import HOP_SAMPLES, Passage, PassageStream
from tembr.core.sound.speech import Speech, SpeechCollector
from tembr.core.types import Floats

# Two microphones on one talker correlate above 0.9, and two talkers under 0.4.
_SAME_SPEECH_CORRELATION = 0.65
# Less than this on a second channel is a click or a breath, and not a party to the call.
_OTHER_SIDE_SECONDS = 0.3


def _envelope_products(sides: Sequence[Passage]) -> Floats:
    """(channels, channels): how alike the channels' band envelopes move while anyone speaks."""
    active = np.any([side.is_speech for side in sides], axis=0)
    if len(sides) == 1 or not active.any():
        return np.zeros((len(sides), len(sides)))
    envelopes = np.exp(np.array([side.log_mel[active] for side in sides], np.float64) / 2)
    flat = (envelopes - envelopes.mean(axis=1, keepdims=True)).reshape(len(sides), -1)
    return np.asarray(flat @ flat.T)


def _only_talker(sides: Sequence[Speech], products: Floats) -> int:
    """The loudest channel with speech. Mixing would cancel sides of opposed polarity."""
    talking = [i for i, side in enumerate(sides) if side.seconds >= _OTHER_SIDE_SECONDS]
    loudest = max(talking, key=lambda i: products[i, i], default=0)
    for other in talking:
        scale = np.sqrt(products[loudest, loudest] * products[other, other])
        if products[loudest, other] < _SAME_SPEECH_CORRELATION * scale:
            first, second = sorted((loudest, other))
            raise TembrError(
                "ambiguous_channel",
                f"Channels {first} and {second} hold different speech, as in a two-sided call. "
                "Set `channel` to the one with the speaker (0 is the first).",
            )
    return loudest


def find_speech(blocks: Iterable[Block], detector: SpeechDetector, channel: int | None) -> Speech:
    streams: list[PassageStream] = []
    block_ends, clipped_shares, products = [0], [], np.zeros((1, 1))
    for block in blocks:
        if not streams:
            require_channel(block, channel)
            wanted = range(len(block.samples)) if channel is None else [channel]
            streams = [PassageStream(detector) for _ in wanted]
            collectors = [SpeechCollector() for _ in wanted]
        block_ends.append(block_ends[-1] + block.samples.shape[1])
        clipped_shares.append(block.clipped_share)
        fed = (
            stream.feed(np.asarray(block.samples[index], np.float32))
            for stream, index in zip(streams, wanted, strict=True)
        )
        for passages in zip(*fed, strict=True):
            products = products + _envelope_products(passages)
            for collector, passage in zip(collectors, passages, strict=True):
                collector.add(passage)
        # Several channels are read to the end, since the other party may speak late.
        if len(collectors) == 1 and collectors[0].full:
            break
    rests = [stream.rest() for stream in streams]
    sides = [collector.speech(rest) for collector, rest in zip(collectors, rests, strict=True)]
    chosen = _only_talker(sides, products + _envelope_products(rests))
    speech, number = sides[chosen], wanted[chosen]
    # Silence sits at its own peak, so only the blocks with speech count.
    spoken = np.searchsorted(block_ends[1:], speech.frame_numbers[speech.is_speech] * HOP_SAMPLES)
    clipped_share = float(np.array(clipped_shares)[spoken, number].max(initial=0))
    return replace(speech, channel=number, clipped_share=clipped_share)
