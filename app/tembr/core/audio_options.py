"""What a caller may say about a recording: which part of it to hear, and how it is encoded."""

from dataclasses import dataclass
from typing import Literal

from tembr.core.errors import TembrError

Encoding = Literal["mulaw", "alaw", "s16le", "gsm", "g722"]
MIN_RATE_HZ, MAX_RATE_HZ = 4_000, 384_000
# The first is the codec's one true rate. SDP announces G.722 as 8000, by an old mistake.
_FIXED_RATES_HZ = {"gsm": (8_000,), "g722": (16_000, 8_000)}


@dataclass(frozen=True)
class Headerless:
    """One channel of samples with nothing around them."""

    encoding: Encoding
    rate_hz: int

    @staticmethod
    def named(encoding: Encoding | None, sample_rate: int | None) -> "Headerless | None":
        if encoding is None:
            if sample_rate is None:
                return None
            cause = "`sample_rate` is for headerless audio, and needs `encoding`."
        elif rates_hz := _FIXED_RATES_HZ.get(encoding):
            if sample_rate is None or sample_rate in rates_hz:
                return Headerless(encoding, rates_hz[0])
            cause = f"The `sample_rate` of {encoding} is {rates_hz[0]}."
        elif sample_rate is not None and MIN_RATE_HZ <= sample_rate <= MAX_RATE_HZ:
            return Headerless(encoding, sample_rate)
        else:
            # No default: at a wrong rate, strangers sound alike.
            cause = (
                f"{encoding} needs a `sample_rate` of {MIN_RATE_HZ} to {MAX_RATE_HZ} Hz. "
                "A telephone's is 8000."
            )
        raise TembrError("invalid_request", cause)


@dataclass(frozen=True)
class AudioOptions:
    channel: int | None = None
    start_seconds: float = 0
    end_seconds: float | None = None
    headerless: Headerless | None = None

    def __post_init__(self) -> None:
        if self.end_seconds is not None and self.end_seconds <= self.start_seconds:
            raise TembrError("invalid_request", "`end` must be later than `start`.")
