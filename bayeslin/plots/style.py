"""The one look of the plots. It is set on each figure, never on Matplotlib's global settings."""

import re
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse, Patch
from matplotlib.text import Text
from matplotlib.transforms import Affine2D

from bayeslin.errors import BayeslinError
from bayeslin.numerics.parallel import wake_jax
from bayeslin.numerics.rows import Array

# Okabe and Ito's palette, which stays distinct under colour blindness.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#8C7A00", "#555555")
POSTERIOR, MODE, PRIOR, INK, FAINT = PALETTE[0], PALETTE[5], PALETTE[2], "#222222", "#999999"
_NOTE: dict[str, Any] = {"fontsize": 9, "color": "#555555"}
_MARKERS = "os^DvP<X>ph*"


def colour(position: int) -> str:
    """Return a group's colour."""
    return PALETTE[position % len(PALETTE)]


def marker(position: int) -> str:
    """Return a group's marker, so that colour is never the only cue."""
    return _MARKERS[position % len(_MARKERS)]


def panels(
    rows: int, columns: int, size: tuple[float, float], ax: Axes | None = None, **options: Any
) -> Any:
    """Return a grid of axes, in a new figure or as the user's one."""
    wake_jax(arviz=True)
    if ax is not None:
        if rows * columns > 1:
            raise BayeslinError(f"ax= takes one panel, and this plot has {rows * columns}.")
        return np.array([[ax]])
    axes = plt.subplots(
        rows, columns, figsize=size, layout="constrained", squeeze=False, **options
    )[1]
    for panel in axes.flat:
        panel.spines[["top", "right"]].set_visible(False)
    return axes


def facets(count: int, ax: Axes | None, stretch: float = 1.0, **options: Any) -> list[Axes]:
    """Return so many panels, in rows. A ``stretch`` above 1 widens them."""
    columns = count if count <= 4 else 3 if count in (5, 6, 9) else 4 if count <= 12 else 6
    rows, side = -(-count // columns), 3.2 if columns <= 3 else 2.7 if columns == 4 else 1.9
    size = (7.2, 4.9) if count == 1 else (side * columns + 1, 0.85 * side * rows + 1.7)
    axes = list(panels(rows, columns, (size[0] * max(stretch, 1), size[1]), ax, **options).flat)
    for spare, above in zip(axes[count:], axes[count - columns :], strict=False):
        spare.remove()
        above.tick_params(labelbottom=True)
    return axes[:count]


def name_facets(axes: list[Axes], titles: list[str], x: str, y: str, remark: str) -> None:
    """Label one panel, or several that share their axes."""
    if len(axes) == 1:
        axes[0].set(xlabel=wrapped(x, 60), ylabel=wrapped(y, 45))
        note(axes[0], f"{titles[0]}. " * bool(titles[0]) + remark)
        return
    figure, columns = axes[0].get_figure(root=True), axes[0].get_gridspec().ncols  # type: ignore[union-attr]
    assert figure is not None
    for j, (own, title) in enumerate(zip(axes, titles, strict=True)):
        own.set_title(wrapped(title, 22 if columns > 4 else 30, 2), fontsize=9)
        own.set_xlabel(wrapped(x, 24) if j >= len(axes) - columns else "")
        own.set_ylabel("" if j % columns else wrapped(y, 22 if columns > 4 else 30))
    if remark:
        figure.suptitle(
            wrapped(remark, int(13 * figure.get_figwidth())), x=0.01, ha="left", **_NOTE
        )


def panel(ax: Axes | None, size: tuple[float, float] = (7.2, 4.6)) -> Axes:
    """Return one panel."""
    return panels(1, 1, size, ax)[0, 0]


def wrapped(text: Any, width: int = 30, lines: int = 3) -> str:
    """Fold a long name, and cut the middle out of a very long one."""
    text, room = str(text), width * lines - 8
    text = text if len(text) <= room + 8 else f"{text[: room // 2]}…{text[-room // 2 :]}"
    if len(text) <= width:
        return text
    folded = [""]
    for piece in re.findall(
        rf"[^ \[,|:]{{1,{width - 1}}}[ \[,|:]?|.", text
    ):  # a name breaks at its marks
        if len((folded[-1] + piece).rstrip()) > width:
            folded.append("")
        folded[-1] += piece
    return "\n".join(line.strip() for line in folded)


def name_rows(ax: Axes, names: Sequence[Any]) -> None:
    """Label a row for each name, the first at the top."""
    ax.set_yticks(range(len(names)), [wrapped(name, 52, 2) for name in names], fontsize=9)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="y", color="#EEEEEE")
    ax.set_axisbelow(True)


def rows_size(names: Sequence[Any]) -> tuple[float, float]:
    """Return a figure size that gives each name its room."""
    if len(names) > 400:
        raise BayeslinError(f"{len(names):,} rows are too many to draw. Choose some with coefs=.")
    longest = max(len(str(name)) for name in names)
    return 6 + 0.07 * min(longest, 52), 1.5 + (0.24 if longest <= 52 else 0.38) * max(len(names), 4)


def note(ax: Axes, text: str) -> None:
    """State above a panel what it assumes."""
    if text:
        inches = ax.get_position().width * ax.get_figure(root=True).get_figwidth()  # type: ignore[union-attr]
        ax.set_title(wrapped(text, int(np.clip(15.5 * inches, 30, 92)), 5), loc="left", **_NOTE)


def ellipse(ax: Axes, centre: Array, cov: Array, prob: float, **options: Any) -> Patch:
    """Return the contour that holds this share of a bivariate Normal."""
    (a, _), (b, c) = np.linalg.cholesky(cov * (1 + 1e-12 * np.eye(2)) + 1e-300 * np.eye(2))
    radius = np.sqrt(-2 * np.log1p(-prob))
    shape = Affine2D.from_values(a, b, 0, c, *centre) + ax.transData
    return ax.add_patch(
        Ellipse((0, 0), 2 * radius, 2 * radius, transform=shape, fill=False, **options)
    )


def finish(ax: Axes, entries: Sequence[tuple[Any, Any]] = (), own: bool = True) -> Figure:
    """Add the legend, below a figure of our ``own``, and keep text from being read as maths."""
    figure = ax.get_figure(root=True)
    assert figure is not None
    if entries:
        handles, labels = [entry[0] for entry in entries], [wrapped(entry[1]) for entry in entries]
        if own:
            widest = max(len(line) for label in labels for line in label.split("\n"))
            columns = int(np.clip(figure.get_figwidth() // (0.075 * widest + 0.65), 1, len(labels)))
            figure.legend(
                handles,
                labels,
                loc="outside lower center",
                ncols=columns,
                frameon=False,
                fontsize=9,
            )
        else:
            ax.legend(handles, labels, frameon=False, fontsize=8)
    for legend in figure.legends if own else filter(None, [ax.get_legend()]):
        for handle in legend.legend_handles:
            if isinstance(handle, PathCollection):  # a faint dot would be lost in the key
                handle.set(alpha=1, sizes=[24])
    for text in (figure if own else ax).findobj(Text):
        if text.get_text() and r"\mathdefault" not in text.get_text():
            text.set_parse_math(False)
            text.set_usetex(False)
    return figure
