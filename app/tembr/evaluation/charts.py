"""Line charts, drawn by Matplotlib as SVG to go inside a page.

Titles and legends hold users' names, so the page sets them and Matplotlib never sees them. It
would read `$…$` as mathematics, and it has glyphs for few scripts.
"""

import io
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from tempfile import TemporaryDirectory

import numpy as np
from markupsafe import Markup

from tembr.core.types import Floats

# On import, Matplotlib would list the system's fonts in a file in the home folder.
with TemporaryDirectory() as _scratch:
    os.environ.update(MPLCONFIGDIR=_scratch, MPL_IGNORE_SYSTEM_FONTS="1")
    from matplotlib import style
    from matplotlib.figure import Figure

WIDTH_POINTS, HEIGHT_POINTS = 396, 252
PALETTE = ("#0b7285", "#e8590c", "#5f3dc4", "#2b8a3e", "#c2255c", "#e0a800", "#1c7ed6", "#8a5a2b")
GREY = "#868e96"
_STYLE = {
    "font.size": 9,
    "lines.linewidth": 1.4,
    "axes.grid": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#adb5bd",
    "axes.formatter.limits": (-3, 5),
    "grid.color": "#e9ecef",
    **dict.fromkeys(("xtick.major.size", "ytick.major.size"), 0),
    **dict.fromkeys(("xtick.major.pad", "ytick.major.pad"), 6),
    **dict.fromkeys(("axes.labelcolor", "xtick.color", "ytick.color"), "#49555b"),
    "svg.fonttype": "none",
    "svg.hashsalt": "tembr",  # or ids are random, and two runs' reports differ
}
_MARGINS = {"left": 0.125, "right": 0.97, "bottom": 0.14, "top": 0.95}
# The page has a root element and a style of its own, and every chart would repeat the groups' ids.
_FOR_A_FILE = re.compile(r'^.*?<svg.*?>|</svg>|<style.*?</style>|(?<=<g) id=".*?"', re.DOTALL)


@dataclass(frozen=True)
class Line:
    name: str  # an empty name leaves the line out of the legend
    x: Floats
    y: Floats
    colour: str
    dashed: bool = False
    filled: bool = False


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: Mapping[float, str] | None = None  # the first and the last are its ends


@dataclass(frozen=True)
class Chart:
    title: str
    lines: Sequence[Line]
    x: Axis
    y: Axis

    def drawing(self) -> Markup:
        """The content of an `<svg>` element of WIDTH_POINTS by HEIGHT_POINTS."""
        svg = io.StringIO()
        with style.context(_STYLE, after_reset=True):
            figure = Figure(figsize=(WIDTH_POINTS / 72, HEIGHT_POINTS / 72))
            axes = figure.subplots(gridspec_kw=_MARGINS)
            for line in self.lines:
                dashes = "--" if line.dashed else "-"
                axes.plot(line.x, line.y, dashes, color=line.colour, clip_on=False, zorder=3)
                if line.filled:
                    axes.fill(line.x, line.y, color=line.colour, alpha=0.12, linewidth=0)
            axes.set(xlabel=self.x.title, ylabel=self.y.title)
            if ticks := self.x.ticks:
                axes.set_xticks(list(ticks), ticks.values())
                axes.set_xlim(min(ticks), max(ticks))
            if ticks := self.y.ticks:
                axes.set_yticks(list(ticks), ticks.values())
                axes.set_ylim(min(ticks), max(ticks))
            no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            figure.savefig(svg, format="svg", metadata=no_metadata)
        return Markup(_FOR_A_FILE.sub("", svg.getvalue()))


def histogram(name: str, values: Floats, colour: str) -> Line:
    bins = int(np.clip(2 * len(values) ** (1 / 3), 4, 60))  # Rice's rule
    density, edges = np.histogram(values, bins, density=True)
    heights = np.concatenate([[0], np.repeat(density, 2), [0]])
    return Line(name, np.repeat(edges, 2), heights, colour, filled=True)
