"""Reads the files of one request, within its allowance of audio."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import BinaryIO

from tembr.audio.channels import find_speech
from tembr.audio.container import LENGTH_TOLERANCE_SECONDS, Source, measure
from tembr.audio.decode import Block, blocks
from tembr.core.audio_options import AudioOptions
from tembr.core.errors import TembrError
from tembr.core.sound.detector import SpeechDetector
from tembr.core.sound.speech import Speech
from tembr.core.types import RATE_HZ, Seconds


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
        sources: list[Source] = []
        try:
            with ExitStack() as stack:
                keep_in = stack if len(uploads) == 1 else None
                for index in range(len(uploads)):
                    sources.append(
                        measure(
                            uploads[index].file,
                            limit_seconds=self._allowed_seconds,
                            keep_in=keep_in,
                        )
                    )
                    self._check(sum(source.seconds for source in sources))
                spent_seconds = 0.0
                for index in range(len(uploads)):
                    recording, seconds = self._decode(
                        sources[index], audio.channel, spent_seconds, uploads[index].checkpoint
                    )
                    spent_seconds += max(seconds, sources[index].seconds)
                    yield recording
        except TembrError as error:
            raise error.about_file(index, uploads[index].name) from error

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
        self,
        source: Source,
        channel: int | None,
        spent_seconds: Seconds,
        checkpoint: Callable[[], None],
    ) -> tuple[Recording, Seconds]:
        seconds, damaged = 0.0, False

        def counted() -> Iterator[Block]:
            # Packets can understate their length, so the decoded samples are counted as well.
            nonlocal seconds, damaged
            for block in blocks(source.packets):
                checkpoint()
                seconds += block.samples.shape[1] / RATE_HZ
                self._check(spent_seconds + seconds)
                yield block
            lost_seconds = 0 if source.skips_pauses else source.seconds - seconds
            damaged = lost_seconds > LENGTH_TOLERANCE_SECONDS

        speech = find_speech(counted(), self.detector, channel)
        return Recording(speech, source.cut_short or damaged), seconds
