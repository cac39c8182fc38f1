"""The colours of a heat map, which are the same on a page and in a figure."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, to_hex

# By the formula of WCAG 2, black has more contrast than white on a colour of more luminance than this.
_DARKEST_UNDER_BLACK = 0.179


@dataclass(frozen=True)
class ColourScale:
    """One of Matplotlib's colour maps, spread over the values from `low` to `high`."""

    name: str
    low: float
    high: float

    @cached_property
    def colour_map(self) -> Colormap:
        return colormaps[self.name].with_extremes(bad="lightgrey")

    def colour(self, value: float) -> str:
        """Return a value's colour as "#rrggbb". That of NaN is grey."""
        return to_hex(self._rgb(value))

    def ink(self, value: float) -> str:
        """Return the colour of text that can be read on a value's colour."""
        luminance = np.dot(np.power(self._rgb(value), 2.2), (0.2126, 0.7152, 0.0722))
        return "black" if luminance > _DARKEST_UNDER_BLACK else "white"

    def steps(self) -> list[str]:
        """Return colours at even steps from `low` to `high`, for a legend."""
        return [self.colour(value) for value in np.linspace(self.low, self.high, 9)]

    def _rgb(self, value: float) -> tuple[float, float, float]:
        return self.colour_map((value - self.low) / (self.high - self.low))[:3]
