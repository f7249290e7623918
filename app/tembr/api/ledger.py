"""What each process of a server holds of the limits that they share."""

import math
import multiprocessing
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

Item = Literal[
    "requests", "gender requests", "budget bytes", "reserve bytes", "calls", "connections", "pid"
]
_COLUMNS = {item: column for column, item in enumerate(get_args(Item))}


class Ledger:
    """A row of shared memory for each process, which only its event loop writes.

    So there is no lock that a process could die with, and all that it held goes with its row.
    """

    def __init__(self, processes: int = 1) -> None:
        self._cells = multiprocessing.RawArray("q", processes * len(_COLUMNS))

    @property
    def rows(self) -> NDArray[np.int64]:
        return np.ndarray((len(self._cells) // len(_COLUMNS), len(_COLUMNS)), np.int64, self._cells)

    def column(self, item: Item) -> list[int]:
        return list(self._cells[_COLUMNS[item] :: len(_COLUMNS)])


@dataclass(frozen=True)
class Account:
    """One process's row."""

    ledger: Ledger
    row: int = 0

    def share_of(self, places: int) -> int:
        return math.ceil(places / len(self.ledger.rows))

    def total(self, item: Item) -> int:
        """Of all processes."""
        return sum(self.ledger.column(item))

    def add(self, item: Item, amount: int) -> None:
        self.ledger.rows[self.row, _COLUMNS[item]] += amount

    def set(self, item: Item, amount: int) -> None:
        self.ledger.rows[self.row, _COLUMNS[item]] = amount

    def take(self, item: Item, amount: int, *, up_to: float) -> bool:
        """It takes before it looks, so that two processes cannot both get the last place."""
        self.add(item, amount)
        if not (fits := self.total(item) <= up_to):
            self.add(item, -amount)
        return fits
