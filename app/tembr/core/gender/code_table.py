"""How often each acoustic-event code occurs in male and in female speech."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tembr.core.types import Floats, Integers

CODE_BITS = 20


@dataclass(frozen=True)
class CodeTable:
    codes: Integers  # (codes,)
    counts: Integers  # (codes, 2): male, female

    @classmethod
    def count(cls, male_codes: Integers, female_codes: Integers) -> "CodeTable":
        counts = np.stack(
            [np.bincount(codes, minlength=1 << CODE_BITS) for codes in (male_codes, female_codes)],
            axis=1,
        )
        seen = np.flatnonzero(counts.any(axis=1))
        return cls(seen.astype(np.int32), counts[seen].astype(np.int32))

    def pruned(self) -> "CodeTable":
        """Without the codes that have a count outside that gender's μ ± 3σ."""
        deviation = np.abs(self.counts - self.counts.mean(axis=0))
        usual = (deviation <= 3 * self.counts.std(axis=0)).all(axis=1)
        return CodeTable(self.codes[usual], self.counts[usual])

    @cached_property
    def _weights(self) -> Floats:
        """(2²⁰, 2): S″, indexed by the code itself and zero for a code that is not in the table."""
        shares = self.counts / self.counts.sum(axis=1, keepdims=True)
        weights = np.zeros((1 << CODE_BITS, 2), np.float32)
        weights[self.codes] = shares / shares.sum(axis=0)
        return weights

    def sums(self, codes: Integers) -> tuple[float, float]:
        """S″ summed over the frames: male, female. The larger wins."""
        male, female = np.ones(len(codes)) @ self._weights.take(codes, axis=0)
        return float(male), float(female)


def code_evidence(table: CodeTable, codes: Integers) -> float:
    """From −1 (all male) to 1 (all female); zero on a tie or when no code is in the table."""
    male, female = table.sums(codes)
    return (female - male) / (female + male) if female != male else 0.0
