"""Learning curves and heat maps as SVG, drawn without a plotting library."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from rtsjax.base.outputs import write_atomically

Points = Sequence[tuple[float, float]]

MOST_POINTS = 200  # A longer line is drawn through the means of neighbouring points.
# A panel shows a key of the metrics and the keys under it.
PANELS = {
    "win_rate": "Win rate",
    "loss": "Losses",
    "entropy": "Entropy",
    "kl": "KL divergence per update",
    "game_length": "Game length",
    "steps_per_second": "Steps per second",
}
TITLES = PANELS | {  # These are drawn only if the run has them.
    "episode_return": "Episode return",
    "stage": "Stage",
    "stage_win_rate": "Win rate on stage",
    "elo": "Elo over the start",
    "accuracy": "Accuracy",
}
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
_WIDTH, _HEIGHT = 420, 280


class BucketedSeries:
    """The sums of a metric's points, in buckets that widen so that there are never many."""

    def __init__(self) -> None:
        self._buckets: list[list[float]] = []  # Each has the sums of x and of y, and a count.
        self._width = 1

    def add(self, x: float, y: float) -> None:
        if len(self._buckets) == 4 * MOST_POINTS and self._buckets[-1][2] == self._width:
            self._buckets = np.reshape(self._buckets, (-1, 2, 3)).sum(axis=1).tolist()
            self._width *= 2
        if not self._buckets or self._buckets[-1][2] == self._width:
            self._buckets.append([0.0, 0.0, 0])
        bucket = self._buckets[-1]
        bucket[0] += x
        bucket[1] += y
        bucket[2] += 1

    @property
    def points(self) -> Points:
        return [(x / count, y / count) for x, y, count in self._buckets]


class Curves:
    """A metrics log against `env_steps`. Its size, and the cost of drawing it, are bounded."""

    def __init__(self) -> None:
        self._panels: dict[str, dict[str, BucketedSeries]] = {group: {} for group in PANELS}

    def add(self, row: Mapping[str, Any]) -> None:
        """Any row may lack any key."""
        steps = row.get("env_steps")
        for key, value in row.items():
            group, _, name = key.partition("/")
            if group in TITLES and is_number(value) and is_number(steps):
                lines = self._panels.setdefault(group, {})
                lines.setdefault(name or group, BucketedSeries()).add(steps, value)  # type: ignore[arg-type]

    def draw(self, path: Path) -> None:
        charts = []
        for group in (group for group in TITLES if group in self._panels):
            series = {name: line.points for name, line in sorted(self._panels[group].items())}
            y_range = (0, 1) if "win_rate" in group else None
            charts.append(line_chart(TITLES[group], "steps", series, y_range=y_range))
        write_atomically(path, chart_grid(charts))


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def line_chart(
    title: str,
    x_label: str,
    series: Mapping[str, Points],
    *,
    y_range: tuple[float, float] | None = None,
    width: int = _WIDTH,
    height: int = _HEIGHT,
) -> str:
    """A whole SVG document with a line through each list of (x, y). NaN and ±inf are left out."""
    lines = {name: line for name, points in series.items() if len(line := _thin(points))}
    left, right = 56, width - 20
    top, bottom = 54, height - 44
    parts = [_text(left, 22, title, 'font-size="14" font-weight="bold" fill="#222"')]
    if not lines:
        return _svg(width, height, [*parts, _text(left, height / 2, "No data yet")])

    xs, ys = np.concatenate(list(lines.values())).T
    x_ticks = _ticks(min(0, xs.min()), xs.max())
    y_ticks = _ticks(*y_range or (ys.min(), ys.max()))
    for tick, y in zip(y_ticks, np.linspace(bottom, top, len(y_ticks)), strict=True):
        parts.append(f'<path d="M{left} {y:.1f}H{right}" stroke="#e4e4e4"/>')
        parts.append(_text(left - 7, y + 4, _number(tick), 'text-anchor="end"'))
    for tick, x in zip(x_ticks, np.linspace(left, right, len(x_ticks)), strict=True):
        parts.append(_text(x, bottom + 17, _number(tick), 'text-anchor="middle"'))
    parts.append(_text((left + right) / 2, bottom + 34, x_label, 'text-anchor="middle"'))

    legend = ""
    for index, (name, line) in enumerate(lines.items()):
        colour = _COLOURS[index % len(_COLOURS)]
        across = np.interp(line[:, 0], (x_ticks[0], x_ticks[-1]), (left, right))
        down = np.interp(line[:, 1], (y_ticks[0], y_ticks[-1]), (bottom, top))
        places = list(zip(across.round(1).tolist(), down.round(1).tolist(), strict=True))
        points = " ".join(f"{x:g},{y:g}" for x, y in places)
        parts.append(
            f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="1.6" '
            f'stroke-linejoin="round"><title>{escape(name)}</title></polyline>'
        )
        if len(places) <= 30:
            parts += [f'<circle cx="{x}" cy="{y}" r="2.4" fill="{colour}"/>' for x, y in places]
        legend += f'<tspan dx="{12 if index else 0}" fill="{colour}">● {escape(name)}</tspan>'
    parts.append(f'<text x="{left}" y="40">{legend}</text>')
    return _svg(width, height, parts)


def chart_grid(charts: Sequence[str]) -> str:
    """A whole SVG document of line charts of the usual size, three to a row."""
    placed = [
        f'<g transform="translate({index % 3 * _WIDTH} {index // 3 * _HEIGHT})">{chart}</g>'
        for index, chart in enumerate(charts)
    ]
    return _svg(3 * _WIDTH, math.ceil(len(charts) / 3) * _HEIGHT, placed)


def heat_map(title: str, names: Sequence[str], values: np.ndarray) -> str:
    """A whole SVG document of a square table, from red at 0 to blue at 1. NaN is left grey."""
    cell = 30 if len(names) <= 30 else 13
    left = 20 + 7 * max(map(len, names))
    top = left + 20
    side = cell * len(names)
    parts = [_text(12, 22, title, 'font-size="14" font-weight="bold" fill="#222"')]
    parts.append(f'<rect x="{left}" y="{top}" width="{side}" height="{side}" fill="#e4e4e4"/>')
    for place, name in enumerate(names):
        middle = cell * (place + 0.5) + 4
        parts.append(_text(left - 6, top + middle, name, 'text-anchor="end"'))
        parts.append(_text(6 - top, left + middle, name, 'transform="rotate(-90)"'))
    for row, column in np.argwhere(np.isfinite(values)):
        value = values[row, column]
        x, y = left + cell * column, top + cell * row
        tones = zip((230, 120, 60), (255,) * 3, (80, 160, 220), strict=True)
        colour = "".join(f"{round(np.interp(value, (0, 0.5, 1), tone)):02x}" for tone in tones)
        tip = escape(f"{names[row]} v {names[column]}: {value:.0%}")
        parts.append(
            f'<rect x="{x}" y="{y}" width="{cell}" height="{cell}" fill="#{colour}">'
            f"<title>{tip}</title></rect>"
        )
        if cell == 30:
            label = f"{100 * value:.0f}"
            parts.append(_text(x + 15, y + 19, label, 'text-anchor="middle" fill="#222"'))
    return _svg(max(left + side + 12, 340), top + side + 12, parts)


def _thin(points: Points) -> np.ndarray:
    line = np.array(points, float).reshape(-1, 2)
    line = line[np.isfinite(line).all(axis=1)]
    if len(line) <= MOST_POINTS:
        return line
    edges = np.arange(MOST_POINTS + 1) * len(line) // MOST_POINTS
    return np.add.reduceat(line, edges[:-1]) / np.diff(edges)[:, None]


def _ticks(low: float, high: float) -> list[float]:
    """Evenly spaced round numbers that enclose a range."""
    if math.isclose(low, high, rel_tol=1e-4, abs_tol=1e-12):
        low, high = min(low, 0), max(high, 0) if abs(high) > 1e-12 else 1
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(n * power for n in (1, 2, 5, 10) if n * power >= (high - low) / 5.001)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return [n * step for n in range(first, last + 1)]


def _number(value: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1e12:
            return f"{value / size:g}{suffix}"
    return f"{value:g}"


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(text)}</text>'


def _svg(width: int, height: int, parts: list[str]) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="11" fill="#666">\n'
        f'<rect width="{width}" height="{height}" fill="#fff"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )
