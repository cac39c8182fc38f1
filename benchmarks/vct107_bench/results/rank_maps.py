"""Show where LoRA ranks went, by block and kind of layer."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from vct107_bench.results.blocks import Table, wrapped


class Grid(NamedTuple):
    """The rank of each layer, arranged by block and kind of layer."""

    blocks: list[str]
    kinds: list[str]
    ranks: np.ndarray  # (blocks, kinds), with NaN where there is no such layer.

    @classmethod
    def of(cls, ranks: Mapping[str, float], layers: Sequence[str]) -> "Grid":
        """Arrange ranks by cutting each name after its last number before a word: "layer.3", "mlp.fc1"."""
        cuts = [re.fullmatch(r"(?:(.*\b[0-9]+)\.(?=\D))?(.*)", name) for name in layers]
        positions = [(cut[1] or "", cut[2]) for cut in cuts if cut]
        blocks, kinds = (list(dict.fromkeys(names)) for names in zip(*positions, strict=True))
        grid = np.full((len(blocks), len(kinds)), np.nan)
        for name, (block, kind) in zip(layers, positions, strict=True):
            grid[blocks.index(block), kinds.index(kind)] = ranks.get(name, 0)
        return cls(blocks, kinds, grid)


def rank_table(ranks: Mapping[str, int], layers: Sequence[str]) -> Table:
    """Return the ranks as a table, in which a dot marks a layer without an adapter."""
    blocks, kinds, grid = Grid.of(ranks, layers)
    cells = [["" if np.isnan(rank) else f"{rank:.0f}" if rank else "." for rank in row] for row in grid]
    ends = [kind.rpartition(".")[2] for kind in kinds]
    header = ends if len({*ends}) == len(ends) and not any(map(str.isdigit, ends)) else kinds
    return Table(["ranks", *header], [[block, *row] for block, row in zip(blocks, cells, strict=True)])


def rank_maps(grids: Mapping[str, Grid], highest_rank: float) -> Figure:
    """Draw each grid under its title, one below the other, on a colour scale from 0 to `highest_rank`."""
    height = sum(0.55 + 0.17 * (len(grid.kinds) + len(title) // 60) for title, grid in grids.items())
    figure = Figure(figsize=(7, 0.5 + height), layout="constrained")
    for axes, (title, grid) in zip(
        figure.subplots(len(grids), squeeze=False).flat, grids.items(), strict=True
    ):
        shown = axes.imshow(grid.ranks.T, vmin=0, vmax=highest_rank, cmap="Blues", aspect="auto")
        axes.set_yticks(range(len(grid.kinds)), map(wrapped, grid.kinds))
        axes.set(title=wrapped(title, 60), xticks=range(len(grid.blocks)))
    axes.set_xlabel("Block")
    figure.colorbar(shown, ax=figure.axes, label="Mean rank", aspect=40)
    return figure
