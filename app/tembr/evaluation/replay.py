"""The replay guard by itself: honest recordings that it flags, and replays that it catches."""

from collections.abc import Mapping, Sequence

import numpy as np

from tembr.audio.clip_reader import ClipReader
from tembr.audio.conditions import CLEAN
from tembr.audio.replays import Replayer
from tembr.core.sound.speech import MIN_SPEECH_SECONDS, speech_of
from tembr.core.voiceprint.fingerprint import Fingerprint, ProbePrint
from tembr.core.voiceprint.replay import find_reuses
from tembr.evaluation.rates import Rate, rate
from tembr.manifest import Clip, by_speaker

# A speaker's clips are stored in sets of this many, since each is searched for in all the others.
_MOST_STORED = 100

Store = dict[Clip, Fingerprint]


def _share(happened: Mapping[Clip, bool]) -> Rate | None:
    return rate(np.array(list(happened.values())), [clip.speaker for clip in happened])


def _stores(reader: ClipReader, clips: Sequence[Clip]) -> dict[Clip, Store]:
    """For each clip that can be heard, the store that holds it."""
    heard = {clip: ProbePrint.of(speech).fingerprint for clip, speech in reader.each(clips, CLEAN)}
    stores = (
        {clip: heard[clip] for clip in own[start : start + _MOST_STORED]}
        for own in by_speaker(list(heard)).values()
        for start in range(0, len(own), _MOST_STORED)
    )
    return {clip: store for store in stores for clip in store}


def _honest_flagged(reader: ClipReader, stores: Mapping[Clip, Store]) -> Rate | None:
    flagged = {}
    for clip, speech in reader.each([clip for clip in stores if len(stores[clip]) > 1], CLEAN):
        others = [stored for other, stored in stores[clip].items() if other != clip]
        flagged[clip] = bool(find_reuses(ProbePrint.of(speech), others))
    return _share(flagged)


def replay_figures(
    reader: ClipReader, clips: Sequence[Clip], replayer: Replayer, *, most_replayed: int = 100
) -> dict[str, Rate | None]:
    """Each clip is a request, and its speaker's clips are the store."""
    stores, rng = _stores(reader, clips), np.random.default_rng(0)
    heard = list(stores)
    chosen = [heard[index] for index in rng.permutation(len(heard))[:most_replayed]]
    caught: dict[str, dict[Clip, bool]] = {}
    for clip, speech in reader.each(chosen, CLEAN):
        whole, stored = reader.samples(clip, CLEAN, speech.channel), list(stores[clip].values())
        for kind, samples in replayer.replays(whole, speech, rng):
            replayed, outcomes = speech_of(samples, reader.detector), caught.setdefault(kind, {})
            if replayed.seconds >= MIN_SPEECH_SECONDS:
                outcomes[clip] = bool(find_reuses(ProbePrint.of(replayed), stored))
    shares = {f"replays caught: {kind}": _share(outcomes) for kind, outcomes in caught.items()}
    return {"honest recordings taken for replays": _honest_flagged(reader, stores), **shares}
