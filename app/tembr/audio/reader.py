"""Reads the files of one request, within its allowance of audio."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

from tembr.audio.channels import find_speech
from tembr.audio.decode import Block, blocks
from tembr.audio.source import LENGTH_TOLERANCE_SECONDS, Source, measure
from tembr.core.audio_options import AudioOptions
from tembr.core.errors import TembrError
from tembr.core.sound.detector import SpeechDetector
from tembr.core.sound.passages import HOP_SAMPLES
from tembr.core.sound.speech import Speech
from tembr.core.types import FRAMES_PER_SECOND, RATE_HZ, Seconds


@dataclass(frozen=True)
class Upload:
    name: str
    file: BinaryIO
    # Called between small steps of work. It may wait while others run, or raise to end the work.
    checkpoint: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class Recording:
    speech: Speech
    truncated: bool


@dataclass(frozen=True)
class AudioReader:
    detector: SpeechDetector
    limit_seconds: Seconds

    def read(self, uploads: Sequence[Upload], audio: AudioOptions) -> Iterator[Recording]:
        """One recording at a time, so that memory does not grow with their number."""
        end_seconds = audio.end_seconds or math.inf
        sources: list[Source] = []
        measured_seconds = spent_seconds = 0.0
        try:
            for index, upload in enumerate(uploads):  # noqa: B007
                upload.checkpoint()
                source = measure(
                    upload.file,
                    headerless=audio.headerless,
                    limit_seconds=self._allowed_seconds,
                    end_seconds=end_seconds,
                    keep=len(uploads) == 1,
                    checkpoint=upload.checkpoint,
                )
                sources.append(source)
                measured_seconds += min(source.seconds, end_seconds)
                self._check(measured_seconds)
            for index, upload in enumerate(uploads):  # noqa: B007
                # Out of the list, so that its decoder goes when it has been read.
                recording, seconds = self._decode(sources.pop(0), upload, audio, spent_seconds)
                spent_seconds += seconds
                yield recording
        except TembrError as error:
            raise error.about_file(index, upload.name) from error

    @property
    def _allowed_seconds(self) -> Seconds:
        return self.limit_seconds + LENGTH_TOLERANCE_SECONDS

    def _check(self, seconds: Seconds) -> None:
        if seconds > self._allowed_seconds:
            raise TembrError(
                "audio_too_long",
                f"The request holds more than {self.limit_seconds / 60:g} minutes of audio. "
                "Send less: two minutes of speech a recording are all that is used.",
            )

    def _decode(
        self, source: Source, upload: Upload, audio: AudioOptions, spent_seconds: Seconds
    ) -> tuple[Recording, Seconds]:
        first_frame = round(audio.start_seconds * FRAMES_PER_SECOND)
        start = first_frame * HOP_SAMPLES
        end = sys.maxsize if audio.end_seconds is None else math.ceil(audio.end_seconds * RATE_HZ)
        decoded = 0

        def wanted() -> Iterator[Block]:
            nonlocal decoded
            for block in blocks(source):
                upload.checkpoint()
                before, decoded = decoded, min(decoded + block.samples.shape[1], end)
                # Packets can understate their length, so the decoded samples are counted as well.
                self._check(spent_seconds + decoded / RATE_HZ)
                if decoded > start or decoded == end:
                    yield block.cut(max(start - before, 0), decoded - before)
                if decoded == end:
                    return
            if decoded <= start:
                detail = f"`start` is past the end of the audio, at {decoded / RATE_HZ:.2f} s."
                raise TembrError("invalid_request", detail)

        speech = find_speech(wanted(), self.detector, audio.channel, first_frame, upload.checkpoint)
        seconds = max(decoded / RATE_HZ, min(source.seconds, end / RATE_HZ))
        return Recording(speech, source.damage.found), seconds
