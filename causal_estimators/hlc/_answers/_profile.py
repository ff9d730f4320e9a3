"""The picture of a latent variable: how likely each level is in each of its states."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._description import LatentDescription

_MAX_LEVELS = 12
_ROW_INCHES, _STATE_INCHES = 0.24, 0.62


def plot_profile(description: LatentDescription, max_columns: int, ax: Any) -> Any:
    """Draw a shaded table, with a band of rows for each of the columns that say most."""
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("Plots need matplotlib: pip install 'causal-estimators[plot]'") from error

    sizes, profile = description.sizes, description.profile
    rows: list[int] = []
    starts = []
    for column in description.information.index[:max_columns]:
        own = np.flatnonzero(profile.index.get_level_values("column") == column)
        starts.append(len(rows))
        rows += sorted(own[np.argsort(-profile.to_numpy()[own].max(axis=1))[:_MAX_LEVELS]])
    shown = profile.iloc[rows].to_numpy(dtype=float)
    labels = [f"{column} = {level}" for column, level in profile.index[rows]]
    if ax is None:
        width = 1.0 + 0.08 * max(map(len, labels), default=0) + _STATE_INCHES * len(sizes)
        size = (max(width, 4.0), 1.2 + _ROW_INCHES * len(rows))
        ax = plt.subplots(figsize=size, layout="constrained")[1]

    ax.pcolormesh(shown, cmap="Blues", vmin=0, vmax=1.1)
    for (row, state), chance in np.ndenumerate(shown):
        colour = "white" if chance > 0.65 else "black" if chance >= 0.005 else "grey"
        text = f"{chance:.0%}"
        ax.text(state + 0.5, row + 0.5, text, ha="center", va="center", size=8, color=colour)
    for start in starts[1:]:
        ax.axhline(start, color="black", linewidth=0.7)
    ax.set_ylim(max(len(rows), 1), 0)
    ax.set_yticks(np.arange(len(rows)) + 0.5, labels, size=9, parse_math=False)
    ax.set_xticks(sizes.index + 0.5, [f"{s}\n{size:.1%}" for s, size in sizes.items()], size=9)
    ax.tick_params(length=0)
    ax.set_xlabel("state, and its share of the rows", size=9)
    ax.set_title(f"P(level | {description.latent})", size=11, parse_math=False)
    return ax
