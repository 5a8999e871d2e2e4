"""Charts as SVG images that a page carries within itself."""

import base64
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from io import BytesIO
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import DateFormatter
from matplotlib.figure import Figure
from numpy.typing import NDArray

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a4fb5", "#8c6d31"]
BACKGROUND = {
    "champion": "#222222",
    "popularity": "#999999",
    "merged": "#bbbbbb",
    "(other)": "#cccccc",
}
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "recmill",
    "text.parse_math": False,  # Names are the user's, and may hold a $.
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#999999",
    "grid.color": "#ececec",
    "legend.frameon": False,
}
MAX_POINTS = 200


@dataclass
class Chart:
    title: str
    note: str
    source: str = ""


def colours(names: Sequence[str]) -> dict[str, str]:
    own = dict(zip((name for name in names if name not in BACKGROUND), cycle(COLOURS)))
    return own | BACKGROUND


@contextmanager
def _drawn(chart: Chart, legend: Sequence[str], height: float = 3.1) -> Iterator[Axes]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser's fonts draw the text, not ours.
        figure, stream = Figure((4.2, height), layout="constrained"), BytesIO()
        axes = figure.subplots()
        yield axes
        if len(legend) > 1:
            # XML has no way to hold a control character.
            names = ["".join(filter(str.isprintable, name))[:18] for name in legend]
            drawn = [*axes.collections, *axes.lines][: len(legend)]
            columns = 3 if max(map(len, names)) > 5 else 5
            figure.legend(
                drawn,
                names,
                loc="outside lower center",
                ncols=columns,
                columnspacing=1,
                markerscale=1.7,
            )
        figure.savefig(stream, format="svg", metadata=dict.fromkeys(["Date", "Creator"]))
    chart.source = "data:image/svg+xml;base64," + base64.b64encode(stream.getvalue()).decode()


def lines(
    title: str,
    note: str,
    series: Mapping[str, tuple[Any, Any]],
    labels: tuple[str, str],
    palette: Mapping[str, str] | None = None,
    diagonal: bool = False,
) -> Chart:
    chart, palette = Chart(title, note), palette or colours(list(series))
    with _drawn(chart, list(series)) as axes:
        for name, (x, y) in series.items():
            kept = np.linspace(0, len(x) - 1, min(len(x), MAX_POINTS)).round().astype(int)
            marker = "o" if len(x) <= 31 else ""
            axes.plot(
                np.array(x)[kept], np.array(y)[kept], marker=marker, ms=3, color=palette[name]
            )
        days = sorted({v for x, _ in series.values() for v in x[:400] if isinstance(v, date)})
        if days:
            axes.set_xticks(days[:: -(len(days) // 6 + 1)])  # type: ignore[arg-type]
            axes.xaxis.set_major_formatter(DateFormatter("%m-%d"))
        if diagonal:
            start = float(np.nanmin([np.nanmin(x) for x, _ in series.values()]))
            axes.axline((start, start), slope=1, color="#bbbbbb", linestyle=":")
        axes.set(xlabel=labels[0], ylabel=labels[1])
        axes.grid()
    return chart


def scatter(title: str, note: str, points: NDArray, groups: NDArray) -> Chart:
    chart, names = Chart(title, note), sorted(set(groups), key=lambda n: (n == "(other)", n))
    with _drawn(chart, names, height=4.2) as axes:
        for name in names:
            x, y = points[groups == name].T
            axes.scatter(x, y, s=9, linewidths=0, color=colours(names)[name])
        axes.set_axis_off()
    return chart
