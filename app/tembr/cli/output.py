"""Results as a table, as JSON or as CSV."""

import csv
import io
import json
import re
import sys
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tembr.progress import printable

# Also after a semicolon, tab or line break, where a spreadsheet of another locale starts a cell.
_FORMULA_START = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@＝＋－＠])""")
_PIPED_WIDTH = 400


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for name in header:
        table.add_column(Text(printable(name)), overflow="fold")
    for row in rows:
        table.add_row(*(Text("–" if cell is None else printable(str(cell))) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else _PIPED_WIDTH)
    if title:
        console.print(Text(f"\n{printable(title)}", "bold"))
    console.print(table)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=asdict, allow_nan=False))


def print_csv(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    buffer = io.StringIO()
    csv.writer(buffer).writerows(
        [_FORMULA_START.sub(r"\1'", cell) if isinstance(cell, str) else cell for cell in row]
        for row in [header, *rows]
    )
    text = buffer.getvalue()
    # Without the byte-order mark, Excel reads UTF-8 as a local code page.
    sys.stdout.buffer.write(text.encode("ascii" if text.isascii() else "utf-8-sig", "replace"))
