"""The words of a verdict. They stand apart so that the client can name them without NumPy."""

from typing import Literal

Decision = Literal["match", "no_match", "insufficient_speech"]
Reason = Literal["too_little_speech", "low_score", "several_voices", "replayed", "watchlist"]
Purpose = Literal["verify", "identify", "enroll"]  # of a live call
Kind = Literal["customer", "staff", "fraudster"]  # only customers are ever matched
