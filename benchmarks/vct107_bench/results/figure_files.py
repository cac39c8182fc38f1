"""Encode figures as PDF, SVG or PNG, and tell a file that vct107 wrote from a user's own."""

import hashlib
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, get_args

import matplotlib
import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.lines import Line2D

from vct107.utils.errors import InputError

FigureFormat = Literal["pdf", "svg", "png"]

# A vector file names its creator with a hash of itself, so that an edit shows even if it keeps the metadata.
_UNSEALED = "vct107 figure 0000000000000000"
_SEAL = re.compile(rb"vct107 figure [0-9a-f]{16}")
# This stands in the head of a PNG. An editor that saves the file drops it.
_SOFTWARE = "vct107 with Matplotlib"
_HASHED_NAME = re.compile(r"(.*-)?[0-9a-f]{10}(-\w+)?\.png")
# Matplotlib's own fonts have no Chinese, Japanese or Korean. These come with Linux, macOS and Windows.
_CJK_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "Source Han Sans", "WenQuanYi Zen Hei", "Droid Sans Fallback"),
    *("Arial Unicode MS", "Hiragino Sans", "PingFang SC", "Apple SD Gothic Neo"),
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),
)
_MOST_VECTOR_MARKS = 300  # In one series. More would make a page large and slow.


@contextmanager
def figure_style() -> Iterator[None]:
    """Set the style in which figures are drawn and saved, and restore the user's own afterwards."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        installed = set(fontManager.get_font_names())
        fallbacks = [name for name in _CJK_FONTS if name in installed]
        matplotlib.rcParams["font.family"] = [*matplotlib.rcParams["font.family"], *fallbacks]
        matplotlib.rcParams["font.size"] = 9
        matplotlib.rcParams["text.parse_math"] = False  # A name may hold dollar signs.
        matplotlib.rcParams["text.usetex"] = False
        matplotlib.rcParams["pdf.fonttype"] = 42  # Many publishers refuse the default Type 3 fonts.
        matplotlib.rcParams["svg.hashsalt"] = "vct107"  # Otherwise the ids in an SVG are random.
        warnings.filterwarnings("ignore", "Glyph .* missing")  # A name may be in any script.
        yield


def check_format(format: str) -> None:
    """Refuse a format in which figures cannot be written."""
    if format not in get_args(FigureFormat):
        raise InputError(f"A figure's format should be pdf, svg or png, not {format!r}.")


def encode(figure: Figure, format: str) -> bytes:
    """Return a figure's file. It holds no date, so the same figure gives the same bytes."""
    check_format(format)
    file = io.BytesIO()
    if format == "png":
        figure.savefig(file, format="png", dpi=130, metadata={"Software": _SOFTWARE})
        return file.getvalue()
    date_field = "CreationDate" if format == "pdf" else "Date"
    figure.savefig(file, format=format, dpi=300, metadata={"Creator": _UNSEALED, date_field: None})
    return _sealed(file.getvalue())


def encode_for_page(figure: Figure) -> bytes:
    """Return a figure as an SVG that keeps its text as text, and has its clouds of points as pixels."""
    for artist in figure.findobj():
        if isinstance(artist, Line2D):
            artist.set_rasterized(np.size(artist.get_xdata()) > _MOST_VECTOR_MARKS)
        elif isinstance(artist, PathCollection):
            artist.set_rasterized(np.shape(artist.get_offsets())[0] > _MOST_VECTOR_MARKS)
    file = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.image_inline": True}):
        figure.savefig(file, format="svg", dpi=150, metadata={"Date": None})
    return file.getvalue()


def is_our_figure(name: str, content: bytes) -> bool:
    """Tell whether the file of this name and content is a figure that vct107 wrote and nobody changed."""
    if not name.endswith(".png"):
        content = content.replace(b"\r\n", b"\n") if name.endswith(".svg") else content
        return bool(_SEAL.search(content)) and _sealed(content) == content
    if f"tEXtSoftware\0{_SOFTWARE}".encode() in content[:200]:
        return True
    # Earlier versions left Matplotlib's own mark, and always had a hash in the name.
    return b"tEXtSoftware\0Matplotlib" in content[:200] and bool(_HASHED_NAME.fullmatch(name))


def _sealed(content: bytes) -> bytes:
    """Write the file's hash into its creator field. The length stays, since a PDF holds byte offsets."""
    digest = hashlib.sha256(_SEAL.sub(b"", content)).hexdigest()[:16]
    return _SEAL.sub(f"vct107 figure {digest}".encode(), content)
