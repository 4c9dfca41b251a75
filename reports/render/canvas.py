"""The look that all figures share."""

import io
import itertools
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from textwrap import fill
from typing import Any

import matplotlib
import matplotlib.figure
import matplotlib.text
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.lines import Line2D
from PIL import Image

from ...analysis.compare.entries import Entry
from ...analysis.measure.findings import NAMES
from ...core.data.dataset import Pixels
from ...core.data.sheets import encode, sheet
from .blocks import Figure
from .text import spoken

WIDTH = 9.0  # in inches, for a screen. Figures are designed at this width
PAGE = 8.5  # the height that a narrower figure tries to stay under
INK, FAINT = "#222222", "#999999"
HEALTHY = "no finding"
# These colours, most of them Okabe and Ito's, stand for a run's state alone. Shapes repeat them.
STATES = {
    HEALTHY: ("#009E73", "o"),
    "label_leakage": ("#D55E00", "^"),
    "posterior_collapse": ("#0072B2", "v"),
    "label_ignored": ("#CC79A7", "s"),
    "labels_permuted": ("#7A51A8", "h"),
    "mode_collapse": ("#E69F00", "D"),
    "memorisation": ("#56B4E9", "P"),
    "poor_samples": ("#8C6D31", "*"),
    "weak_classes": ("#C9B800", "p"),
    "unstable_training": ("#000000", "d"),
    "diverged": ("#555555", "X"),
}
FONT = "DejaVu Sans"
LONGEST_NAME = 20
DASHES = ("-", "--", ":", "-.")
# Classes are told by their mark; the colours only help. They are Paul Tol's muted set.
CLASS_COLOURS: tuple[str, ...] = ("#332288", "#CC6677", "#117733", "#999933", "#882255")
CLASS_COLOURS += ("#44AA99", "#AA4499", "#6699CC", "#997700", "#000000")


# What each variant changes. A figure that names one says so at its foot.
VARIANTS: ContextVar[dict[str, str]] = ContextVar("variants")


class Canvas(matplotlib.figure.Figure):
    """Words that are too long, or that the font lacks, get a number that the caption explains."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.key: dict[str, str] = {}
        self.room = 1.0  # the width of a panel, over that which it was designed for

    def numbered(self, words: str) -> str:
        return self.key.setdefault(words, f"[{len(self.key) + 1}]")

    def legible(self, name: str, most: int = LONGEST_NAME) -> str:
        return name if len(name) <= most and all(map(_drawable, name)) else self.numbered(name)


@cache
def _signs() -> frozenset[int]:
    return frozenset(font_manager.get_font(font_manager.findfont(FONT)).get_charmap())


def _drawable(sign: str) -> bool:
    """Matplotlib would also draw Arabic and Hebrew from the wrong side."""
    return sign == "\n" or (
        ord(sign) in _signs() and unicodedata.bidirectional(sign) not in ("R", "AL")
    )


def legible(axes: Axes, names: Iterable[str], most: int = LONGEST_NAME) -> list[str]:
    assert isinstance(axes.figure, Canvas)
    return [axes.figure.legible(name, min(most, int(7.5 * page_width()))) for name in names]


@contextmanager
def styled(width: float | None = None) -> Iterator[None]:
    """Text keeps its size in points at any width."""
    look: dict[Any, Any] = dict(matplotlib.rcParamsDefault)
    del look["backend"]
    look |= {"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False}
    look |= {
        "font.family": FONT,
        "font.size": 9 if (width or WIDTH) > 5 else 8,
        "axes.titlesize": "medium",
    }
    look |= {"lines.linewidth": 1.2, "lines.markersize": 4.8, "figure.figsize": (width or WIDTH, 1)}
    look |= {"text.parse_math": False, "pdf.fonttype": 42}
    with matplotlib.rc_context(look), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|constrained_layout")
        yield


def page_width() -> float:
    return float(matplotlib.rcParams["figure.figsize"][0])


def fitting(columns: int) -> int:
    """How many panels stand side by side, of those that do on a screen."""
    return max(1, min(columns, round(columns * page_width() / WIDTH + 0.25)))


def canvas(
    panels: int, height: float, columns: int | None = None, *, rigid: bool = False
) -> tuple[Canvas, list[Axes]]:
    """`height` is that of a row of panels. Unless it is `rigid`, a narrow figure lowers it."""
    designed = min(panels, columns or panels)
    columns = fitting(designed)
    rows = -(-panels // columns)
    if page_width() < WIDTH and not rigid:
        height = min(height, max(1.4, min(0.8 * page_width() / columns, PAGE / rows)))
    size = page_width(), min(height * rows, 30)
    drawn = Canvas(size, layout="constrained", dpi=max(150, 900 // page_width()))
    drawn.room = page_width() / columns / (WIDTH / designed)
    return drawn, [drawn.add_subplot(rows, columns, index + 1) for index in range(panels)]


def as_figure(
    drawn: Canvas,
    name: str,
    title: str,
    reading: str,
    entries: Iterable[Entry],
    *,
    pdf: bool = False,
) -> Figure:
    texts = " ".join(text.get_text() for text in drawn.findobj(matplotlib.text.Text))
    named = [f"{k}: {v}." for k, v in VARIANTS.get({}).items() if k in texts + " ".join(drawn.key)]
    if named:
        foot = fill(" ".join(named), int(15 * page_width()))
        drawn.supxlabel(foot, fontsize=7)
        drawn.set_figheight(drawn.get_figheight() + 0.12 * (1 + foot.count("\n")))
    for text in drawn.findobj(matplotlib.text.Text):  # titles and legends
        parts = (
            ("".join(signs), ok) for ok, signs in itertools.groupby(text.get_text(), _drawable)
        )
        text.set_text("".join(part if ok else drawn.numbered(part) for part, ok in parts))
    if drawn.key:
        reading += (
            " In the picture, "
            f"{'; '.join(f'{mark} is {name}' for name, mark in drawn.key.items())}."
        )
    png, vector = _as_png(drawn), io.BytesIO()
    panels = _panels(drawn)
    if pdf:
        drawn.set_layout_engine(None)  # laid out already, and "none" would still draw twice
        drawn.savefig(vector, format="pdf", metadata={"CreationDate": None})
    runs = list(dict.fromkeys(entry.run.id for entry in entries))
    size = round(drawn.bbox.width), round(drawn.bbox.height)
    return Figure(name, title, reading, runs, png, size, vector.getvalue() or None, panels)


def _as_png(drawn: Canvas) -> bytes:
    """A third of the usual size. Plots get 256 colours, and images keep every shade."""
    surface: Any = FigureCanvasAgg(drawn)
    surface.draw()
    pixels = np.asarray(surface.buffer_rgba())[..., :3]
    picture = Image.fromarray(pixels)
    if not any(axes.images for axes in drawn.axes):
        picture = picture.quantize(method=Image.Quantize.MAXCOVERAGE)  # the faster one tints white
    elif (pixels[..., 0] == pixels[..., 1]).all() and (pixels[..., 0] == pixels[..., 2]).all():
        picture = picture.getchannel(0)
    return encode(picture, "png")


def _panels(drawn: Canvas) -> list[list[int]]:
    """Where its legend and each of its plots lie in the picture."""
    boxes = (
        part.get_tightbbox()
        for part in (*drawn.legends, *drawn.axes)
        if part.get_label() != "<colorbar>"
    )
    top = drawn.bbox.height
    return [
        [round(v) for v in (b.x0 - 6, top - b.y1 - 6, b.width + 12, b.height + 12)]
        for b in boxes
        if b
    ]


def state_of(entry: Entry) -> str:
    if entry.outcome.status == "diverged":
        return "diverged"
    return next((name for name in NAMES if name in entry.findings), HEALTHY)


def dots(axes: Axes, points: Sequence[tuple[float, float, Entry]]) -> None:
    """One mark a run, in the colour and shape of its state."""
    for state, (colour, mark) in STATES.items():
        some = [(x, y) for x, y, entry in points if state_of(entry) == state]
        if some:
            x, y = zip(*some, strict=True)
            axes.scatter(x, y, 30, colour, marker=mark, linewidth=0.3, edgecolor="white", zorder=3)


def state_legend(drawn: Canvas, states: Iterable[str]) -> None:
    present = set(states)
    handles = [
        Line2D([], [], color=colour, marker=mark, linestyle="", label=spoken(state))
        for state, (colour, mark) in STATES.items()
        if state in present
    ]
    if handles:
        drawn.legend(
            handles=handles,
            loc="outside upper center",
            ncols=int(page_width() / 1.5),
            columnspacing=0.8,
            handletextpad=0.1,
        )


def ramp(count: int) -> list[Any]:
    """Light to dark, for the ordered levels of a factor."""
    colours = LinearSegmentedColormap.from_list("", ["#C3B3DC", "#7A51A8", "#1B0A33"])
    return list(map(tuple, colours(np.linspace(1, 0, count)[::-1])))


def short(text: str, most: int = 24) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def tick_labels(axes: Axes, labels: Sequence[str], room: int) -> None:
    """Slanted when together they are more than `room` letters wide."""
    names = legible(axes, labels)
    assert isinstance(axes.figure, Canvas)
    tilt = len(names) * (1 + max(map(len, names))) > room * axes.figure.room
    at = np.arange(len(names))
    axes.set_xticks(
        at, names, rotation=45 * tilt, ha="right" if tilt else "center", rotation_mode="anchor"
    )


def symlog(axes: Axes, axis: str, linear_below: float) -> None:
    """A logarithmic axis on which zero has a place."""
    getattr(axes, f"set_{axis}scale")("symlog", linthresh=linear_below, linscale=0.5)
    getattr(axes, f"{axis}axis").set_major_formatter("{x:g}")


def show_grid(
    axes: Axes,
    grid: Pixels,
    title: str,
    columns: Sequence[str],
    rows: Sequence[str] = (),
    room: int = 36,
) -> None:
    height, width = grid.shape[:2]
    aspect = (grid.shape[3] + 1) / (grid.shape[4] + 1)
    axes.imshow(
        np.asarray(sheet(grid)),
        cmap="gray",
        vmin=0,
        vmax=255,
        interpolation="nearest",
        extent=(-0.5, width - 0.5, height - 0.5, -0.5),
        aspect=aspect,
    )
    tick_labels(axes, columns[:width], room)
    axes.set_yticks(range(len(rows)), rows)
    axes.tick_params(length=0)
    axes.set_title(title)
    axes.spines[:].set_visible(False)
