"""Line charts as inline SVG, so that a report needs no script, font or plotting library."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape

import numpy as np

from tembr.core.types import Floats

_WIDTH, _HEIGHT, _LEFT, _BOTTOM, _MARGIN = 520, 330, 58, 44, 14
_COLOURS = ("#0b7285", "#e8590c", "#5f3dc4", "#2b8a3e", "#c2255c", "#868e96", "#e0a800", "#1c7ed6")


@dataclass(frozen=True)
class Line:
    name: str  # an empty name leaves the line out of the legend
    x: Floats
    y: Floats
    colour: int
    dashed: bool = False


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: Mapping[float, str]  # the first and the last are its ends

    @classmethod
    def spanning(cls, title: str, low: float, high: float) -> "Axis":
        rough = max(high - low, abs(high) * 1e-6, 1e-290) / 6
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(digit * power for digit in (1, 2, 5, 10, 20) if digit * power >= rough)
        first = math.floor(low / step)
        places = range(first, max(math.ceil(high / step), first + 1) + 1)
        return cls(title, {place * step: f"{place * step:.4g}" for place in places})

    def pixels(self, values: Floats | float, start: float, end: float) -> Floats:
        return np.asarray(np.interp(values, [min(self.ticks), max(self.ticks)], [start, end]))


def chart(title: str, lines: list[Line], x: Axis | str, y: Axis | str) -> str:
    """An axis given by its title alone spans the data."""
    if isinstance(x, str):
        x = Axis.spanning(
            x, min(line.x.min() for line in lines), max(line.x.max() for line in lines)
        )
    if isinstance(y, str):
        y = Axis.spanning(
            y, min(line.y.min() for line in lines), max(line.y.max() for line in lines)
        )
    across, up = (_LEFT, _WIDTH - _MARGIN), (_HEIGHT - _BOTTOM, _MARGIN)
    parts = []
    for value, label in x.ticks.items():
        at = x.pixels(value, *across)
        parts.append(f'<path d="M{at:.1f} {up[0]}V{up[1]}" stroke="#e3e7ea"/>')
        parts.append(f'<text x="{at:.1f}" y="{up[0] + 16}" text-anchor="middle">{label}</text>')
    for value, label in y.ticks.items():
        at = y.pixels(value, *up)
        parts.append(f'<path d="M{across[0]} {at:.1f}H{across[1]}" stroke="#e3e7ea"/>')
        parts.append(f'<text x="{_LEFT - 6}" y="{at + 4:.1f}" text-anchor="end">{label}</text>')
    parts.append(
        f'<text x="{sum(across) / 2}" y="{_HEIGHT - 6}" text-anchor="middle">{x.title}</text>'
    )
    parts.append(
        f'<text transform="translate(12 {sum(up) / 2}) rotate(-90)" '
        f'text-anchor="middle">{y.title}</text>'
    )
    legend = []
    for line in lines:
        colour = _COLOURS[line.colour % len(_COLOURS)]
        pixels = zip(x.pixels(line.x, *across), y.pixels(line.y, *up), strict=True)
        points = " ".join(dict.fromkeys(f"{left:.1f},{top:.1f}" for left, top in pixels))
        dashes = ' stroke-dasharray="5 4"' if line.dashed else ""
        parts.append(
            f'<polyline points="{points}" fill="none" stroke="{colour}" '
            f'stroke-width="1.8"{dashes}/>'
        )
        if line.name:
            legend.append(
                f'<span><b style="color:{colour}">{"┅" if line.dashed else "━"}</b> '
                f"{escape(line.name)}</span>"
            )
    return (
        f"<figure><figcaption>{escape(title)}</figcaption>"
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{escape(title)}">'
        f"{''.join(parts)}</svg>"
        f'<p class="legend">{" ".join(legend)}</p></figure>'
    )


def histogram(name: str, values: Floats, colour: int, bins: int = 40) -> Line:
    density, edges = np.histogram(values, bins, density=True)
    return Line(
        name, np.repeat(edges, 2), np.concatenate([[0], np.repeat(density, 2), [0]]), colour
    )
