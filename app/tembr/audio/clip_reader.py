"""Hears a manifest's clips as the service would, as they are or through a line or a noise."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, tee
from pathlib import Path

import numpy as np

from tembr.audio.channels import find_speech
from tembr.audio.conditions import Surroundings, Treatment
from tembr.audio.decode import Block, blocks, read_whole
from tembr.audio.source import measure
from tembr.core.errors import TembrError
from tembr.core.sound.detector import SpeechDetector
from tembr.core.sound.speech import MIN_SPEECH_SECONDS, Speech
from tembr.core.types import RATE_HZ, Samples, Seconds
from tembr.manifest import Clip, files_under
from tembr.progress import remark, track


def read_sounds(folder: Path | None) -> list[Samples]:
    """The noises or room responses in a folder."""
    if folder is None:
        return []
    if not (paths := files_under(folder)):
        raise TembrError("invalid_manifest", f"{folder} is not a folder with sound files.")
    return [read_whole(path) for path in paths]


@dataclass
class ClipReader:
    detector: SpeechDetector
    noises: Sequence[Samples] = ()
    unreadable: dict[Clip, str] = field(default_factory=dict)

    def each(
        self, clips: Sequence[Clip], treatment: Treatment, *, at_least: Seconds = MIN_SPEECH_SECONDS
    ) -> Iterator[tuple[Clip, Speech]]:
        for clip, _, speech in self.each_way(clips, [treatment], at_least):
            yield clip, speech

    def each_way(
        self,
        clips: Sequence[Clip],
        treatments: Sequence[Treatment],
        at_least: Seconds = MIN_SPEECH_SECONDS,
    ) -> Iterator[tuple[Clip, Treatment, Speech]]:
        """Decodes each clip once. Leaves out what has too little speech, and names once each clip
        that cannot be read."""
        ways = treatments[0].name if len(treatments) == 1 else f"in {len(treatments)} ways"
        for clip in track(clips, f"Reading {len(clips)} clips, {ways}"):
            if clip in self.unreadable:
                continue
            try:
                heard = self._heard(clip, treatments)
            except TembrError as error:
                self.unreadable[clip] = error.detail
                remark(f"Left out {clip.path}: {error.detail}")
                continue
            for treatment, speech in zip(treatments, heard, strict=True):
                if speech.seconds >= at_least:
                    yield clip, treatment, speech

    def samples(self, clip: Clip, treatment: Treatment, channel: int) -> Samples:
        with clip.path.open("rb") as file:
            treated = self._treated(blocks(measure(file)), clip, treatment)
            return np.concatenate([each.samples[channel % len(each.samples)] for each in treated])

    def _heard(self, clip: Clip, treatments: Sequence[Treatment]) -> list[Speech]:
        with clip.path.open("rb") as file:
            decoded = blocks(measure(file))
            return [
                find_speech(self._treated(own, clip, treatment), self.detector, clip.channel)
                for own, treatment in zip(tee(decoded, len(treatments)), treatments, strict=True)
            ]

    def _treated(
        self, decoded: Iterable[Block], clip: Clip, treatment: Treatment
    ) -> Iterator[Block]:
        # Seeded by the clip, so that its noise does not depend on the rest of the manifest.
        name = f"{clip.speaker}/{clip.path.name}".encode(errors="replace")
        around = Surroundings(np.random.default_rng(zlib.crc32(name)), self.noises)
        end = treatment.first_seconds and round(treatment.first_seconds * RATE_HZ)
        for block in islice(decoded, 1 if end else None):
            sides = [treatment.apply(side[:end], around) for side in block.samples]
            yield replace(block, samples=np.stack(sides))
