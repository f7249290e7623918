"""Hears a manifest's clips as the service would, as they are or through a line or a noise."""

import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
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
        """Leaves out clips with too little speech, and names once each that cannot be read."""
        for clip in track(clips, f"Reading {len(clips)} clips, {treatment.name}"):
            if clip in self.unreadable:
                continue
            try:
                speech = self.hear(clip, treatment)
            except TembrError as error:
                self.unreadable[clip] = error.detail
                remark(f"Left out {clip.path}: {error.detail}")
                continue
            if speech.seconds >= at_least:
                yield clip, speech

    def hear(self, clip: Clip, treatment: Treatment) -> Speech:
        with closing(self.treated_blocks(clip, treatment)) as treated:
            return find_speech(treated, self.detector, clip.channel)

    def treated_blocks(self, clip: Clip, treatment: Treatment) -> Generator[Block, None, None]:
        # Seeded by the clip, so that its noise does not depend on the rest of the manifest.
        name = f"{clip.speaker}/{clip.path.name}".encode(errors="replace")
        around = Surroundings(np.random.default_rng(zlib.crc32(name)), self.noises)
        end = treatment.first_seconds and round(treatment.first_seconds * RATE_HZ)
        with clip.path.open("rb") as file:
            for block in islice(blocks(measure(file)), 1 if end else None):
                sides = [treatment.apply(side[:end], around) for side in block.samples]
                yield Block(np.stack(sides), block.clipped_share)
