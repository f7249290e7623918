"""Decodes one audio track of a container, and keeps its clock."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

import av
from av.audio.codeccontext import AudioCodecContext
from av.audio.stream import AudioStream

from tembr.audio.container import Damage, Packet
from tembr.core.types import Seconds

# These stamp each packet with its true time, so a jump is a pause that the recorder left out.
_TIMED_FORMATS = ("matroska", "ogg", "mov", "flv")
_SHORTEST_JUMP_SECONDS, _LONGEST_JUMP_SECONDS = 0.2, 600
# These pass a tag or a byte of padding at the file's end to the decoder, as a last packet.
_PADDED_FORMATS = ("mp3", "wav", "w64", "aiff", "caf")
_PADDING_BYTES = 2048
_AMR_PAUSE_BYTES = 6
# All of a packet's frames are decoded at once, and a few bytes can stand for a long silence.
_MOST_LOSSY_BYTES = 2**15
_MOST_FLAC_FRAMES = 24


class Silence(NamedTuple):
    seconds: Seconds
    channels: int


Sound = av.AudioFrame | Silence


@dataclass(frozen=True)
class Track:
    """It holds no reference to its container, and so outlasts it."""

    decoder: AudioCodecContext
    format_name: str
    tick_seconds: Seconds
    origin_seconds: Seconds | None  # the earliest timestamp of the file's tracks, if it has several

    @staticmethod
    def all_of(streams: list[AudioStream], format_name: str) -> list["Track"]:
        ticks = [float(stream.time_base or 0) for stream in streams]
        starts = [(each.start_time or 0) * tick for each, tick in zip(streams, ticks, strict=True)]
        origin_seconds = min(starts) if len(streams) > 1 else None
        return [
            Track(stream.codec_context, format_name, tick, origin_seconds)
            for stream, tick in zip(streams, ticks, strict=True)
        ]

    def _decoded(self, packet: "Packet | None") -> list[av.AudioFrame] | None:
        if packet is not None and self._is_overfull(packet):
            return None
        try:
            return self.decoder.decode(packet)
        except av.FFmpegError:  # one damaged packet need not cost the rest
            return None

    def _is_overfull(self, packet: Packet) -> bool:
        if self.decoder.name == "flac":
            content = bytes(packet)
            frames = content.count(b"\xff\xf8") + content.count(b"\xff\xf9")
            # A frame's mark also occurs by chance, and often where samples are stored as they are.
            return frames > _MOST_FLAC_FRAMES and self.format_name != "flac"
        return packet.size > _MOST_LOSSY_BYTES and not (
            self.decoder.codec.lossless or self.decoder.name.startswith(("pcm", "adpcm"))
        )

    def _holds_no_audio(self, packet: Packet, *, is_last: bool) -> bool:
        if self.decoder.name.startswith("amr"):
            return packet.size <= _AMR_PAUSE_BYTES
        if not is_last or self.format_name not in _PADDED_FORMATS:
            return False
        content = bytes(packet).rstrip(b"\0")
        return len(content) <= _PADDING_BYTES or b"APETAGEX" in content

    def sounds(
        self, packets: Iterable[Packet], damage: Damage, checkpoint: Callable[[], None]
    ) -> Iterator[Sound]:
        """Silence stands for what is missing, so that later speech keeps its time."""
        is_timed, is_first = self.format_name in _TIMED_FORMATS, True
        due_seconds, missing_seconds = self.origin_seconds, 0.0
        for packet, following in pairwise(chain(packets, [None, None])):
            checkpoint()
            frames = self._decoded(packet)
            if frames is None and packet is not None:
                missing_seconds += max(packet.duration or 0, 0) * self.tick_seconds
                damage.found |= not self._holds_no_audio(packet, is_last=following is None)
            for frame in frames or ():
                if (is_timed or is_first) and frame.pts is not None and frame.sample_rate:
                    seconds = frame.pts * self.tick_seconds
                    least_seconds = 0 if is_first else _SHORTEST_JUMP_SECONDS
                    if due_seconds is not None and seconds - due_seconds > least_seconds:
                        missing_seconds = seconds - due_seconds
                    due_seconds = seconds + frame.samples / frame.sample_rate
                if 0 < missing_seconds <= _LONGEST_JUMP_SECONDS:
                    yield Silence(missing_seconds, frame.layout.nb_channels)
                missing_seconds, is_first = 0, False
                yield frame
