"""Decodes samples that have no header, from pieces of any size."""

from typing import cast

import av
from av.audio.codeccontext import AudioCodecContext

from tembr.core.audio_options import Encoding, Headerless
from tembr.core.errors import TembrError
from tembr.core.types import Seconds

# FFmpeg's decoder, and the bytes and samples of the least that it decodes.
_CODECS: dict[Encoding, tuple[str, int, int]] = {
    "mulaw": ("pcm_mulaw", 1, 1),
    "alaw": ("pcm_alaw", 1, 1),
    "s16le": ("pcm_s16le", 2, 1),
    "gsm": ("gsm", 33, 160),
    "g722": ("g722", 1, 2),
}
_GSM_MARK = 0xD  # the first four bits of every frame


class HeaderlessDecoder:
    def __init__(self, form: Headerless) -> None:
        self._form = form
        codec, self._frame_bytes, self._frame_samples = _CODECS[form.encoding]
        self._decoder = cast(AudioCodecContext, av.CodecContext.create(codec, "r"))
        self._decoder.sample_rate, self._decoder.layout = form.rate_hz, "mono"
        self._waiting = b""

    def seconds_in(self, size_bytes: int) -> Seconds:
        return size_bytes // self._frame_bytes * self._frame_samples / self._form.rate_hz

    def bytes_for(self, seconds: Seconds) -> int:
        return round(seconds * self._form.rate_hz / self._frame_samples) * self._frame_bytes

    def is_whole(self, size_bytes: int) -> bool:
        return not size_bytes % self._frame_bytes

    def feed(self, piece: bytes) -> list[av.AudioFrame]:
        """The 16-bit frames that this piece completes, at the encoding's own rate."""
        content = self._waiting + piece
        whole_bytes = len(content) - len(content) % self._frame_bytes
        content, self._waiting = content[:whole_bytes], content[whole_bytes:]
        if self._form.encoding == "gsm" and any(
            byte >> 4 != _GSM_MARK for byte in content[:: self._frame_bytes]
        ):
            raise TembrError("unreadable_audio", "The content is not GSM 06.10 in 33-byte frames.")
        return self._decoder.decode(av.Packet(content)) if content else []
