"""Decode any image to what a viewer would show. No other module decodes images."""

import hashlib
import io
import math
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from vct107.utils.errors import ImageError

MAX_MEGAPIXELS = 89.0
MAX_MEGABYTES = 100.0

ImageSource = str | os.PathLike[str] | bytes | bytearray | memoryview | Image.Image

# Pillow hands EPS to Ghostscript, which a stranger's file must not reach; the others hold no image.
_REFUSED_FORMATS = {"EPS", "WMF", "BUFR", "GRIB", "HDF5", "MPEG"}

# An entry in a HEIF file's list of items, of version 2 or 3: its type, its name, and its content type.
_HEIF_ITEM = re.compile(rb"\0\0..infe(?:\x02.{7}|\x03.{9})(.{4})[^\0]*\0([^\0]*)", re.DOTALL)

_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def open_image(
    source: ImageSource, *, max_megapixels: float = MAX_MEGAPIXELS, max_megabytes: float = MAX_MEGABYTES
) -> Image.Image:
    """Decode a path, bytes or a Pillow image in full, to upright 8-bit sRGB.

    Transparency is laid on white, and an animation gives its first frame.

    Parameters
    ----------
    source : str, path, bytes or PIL.Image.Image
        The image's file, its contents, or an image that is open already.
    max_megapixels, max_megabytes : float
        The limits, which are checked before any pixel is decoded.

    Raises
    ------
    ImageError
        If the image cannot be used. Its `reason` names the cause.

    Examples
    --------
    >>> import vct107
    >>> from PIL import Image
    >>> vct107.open_image(Image.new("LA", (4, 3))).getpixel((0, 0))
    (255, 255, 255)
    """
    if isinstance(source, Image.Image):
        return _decode(source, max_megapixels)
    if isinstance(source, bytes | bytearray | memoryview):
        check_size(len(source), max_megabytes)
        return _decode(bytes(source), max_megapixels)
    try:
        return _decode(read_image_file(Path(source), max_megabytes), max_megapixels)
    except ImageError as error:
        raise ImageError(f"{os.fspath(source)}: {error}", error.reason) from error


def open_stored(data: bytes) -> Image.Image:
    """Decode an image that the download stage has already held to the recipe's limits."""
    return _decode(data, math.inf)


def without_long_ends(image: Image.Image, max_aspect: int) -> Image.Image:
    """Return the middle of a strip whose long side is over `max_aspect` times its short one.

    Scaling that short side up to a model's would take gigabytes for pixels that are then cropped.
    """
    width, height = image.size
    keep_x, keep_y = min(width, height * max_aspect), min(height, width * max_aspect)
    if (keep_x, keep_y) == image.size:
        return image
    left, top = (width - keep_x) // 2, (height - keep_y) // 2
    return image.crop((left, top, left + keep_x, top + keep_y))


class Decoded(NamedTuple):
    """Describe a file that is known to decode to its end."""

    data: bytes
    sha256: str
    width: int
    height: int


def decode_once(data: bytes, max_megapixels: float) -> Decoded:
    return Decoded(data, hashlib.sha256(data).hexdigest(), *_upright(data, max_megapixels, True).size)


def read_image_file(path: Path, max_megabytes: float) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # Reading a pipe or a device might never end.
            raise ImageError("it is a folder or a device, not a file", "unreadable_file")
        check_size(status.st_size, max_megabytes)
        return path.read_bytes()
    except ImageError:
        raise
    except (FileNotFoundError, NotADirectoryError) as error:
        raise ImageError("there is no such file", "missing_file") from error
    except (OSError, ValueError) as error:
        raise ImageError(f"the file cannot be read ({error})", "unreadable_file") from error


def check_size(size_bytes: int, max_megabytes: float) -> None:
    if size_bytes > max_megabytes * 1e6:
        raise ImageError(f"the file is past the limit of {max_megabytes:g} MB", "too_many_bytes")


def check_pixels(width: int, height: int, max_megapixels: float) -> None:
    if width * height > max_megapixels * 1e6:
        message = f"{width} x {height} is past the limit of {max_megapixels:g} megapixels"
        raise ImageError(message, "too_many_pixels")


def check_header(data: bytes, max_megapixels: float) -> None:
    """Raise `ImageError` unless a file starts as an image within the limit does."""
    with _decoding(max_megapixels):
        check_pixels(*_open(data, max_megapixels).size, max_megapixels)


class _Upright(NamedTuple):
    image: Image.Image
    size: tuple[int, int]  # In full.


def _decode(source: bytes | Image.Image, max_megapixels: float) -> Image.Image:
    return _upright(source, max_megapixels, may_shrink=False).image


def _upright(source: bytes | Image.Image, max_megapixels: float, may_shrink: bool) -> _Upright:
    """Decode an image and turn it upright.

    A JPEG that `may_shrink` is still read to its last block, at an eighth of its size in half the time.
    """
    with _decoding(max_megapixels):
        image = _open(source, max_megapixels) if isinstance(source, bytes) else source
        check_pixels(*(size := image.size), max_megapixels)
        if may_shrink and image.format == "JPEG":
            image.draft(None, (1, 1))
        image.load()
        size = size if image.format == "JPEG" else image.size  # Others may learn theirs as they load.
        turn = _TO_UPRIGHT.get(orientation := _orientation(image))
        rgb = _to_rgb(image)
    upright = rgb if turn is None else rgb.transpose(turn)
    upright.info = {}  # The orientation and profile are applied; left in, they would be applied again.
    return _Upright(upright, (size[1], size[0]) if orientation > 4 else size)


@contextmanager
def _decoding(max_megapixels: float) -> Iterator[None]:
    """Turn what Pillow raises into an `ImageError` with its reason."""
    try:
        yield
    except (ImageError, MemoryError):
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        message = f"the picture is past the limit of {max_megapixels:g} megapixels"
        raise ImageError(message, "too_many_pixels") from error
    except UnidentifiedImageError as error:
        message = "it is not a picture, or not in a format that Pillow reads"
        raise ImageError(message, "not_a_picture") from error
    except Exception as error:  # Pillow's many decoders raise nearly any type on bad bytes.
        raise ImageError(f"the picture is damaged ({error})", "damaged") from error


def _open(data: bytes, max_megapixels: float) -> Image.Image:
    # Pillow's own limit is global and cannot be passed per call. It is raised only for a caller who asks.
    if Image.MAX_IMAGE_PIXELS is not None and max_megapixels * 1e6 > Image.MAX_IMAGE_PIXELS:
        Image.MAX_IMAGE_PIXELS = int(min(max_megapixels * 1e6, 2**62))
    return _open_header(io.BytesIO(data))


def _open_header(file: BinaryIO) -> Image.Image:
    formats = [name for name in _formats() if name not in _REFUSED_FORMATS]
    _check_heif_items(file)
    return Image.open(file, formats=formats)


def _check_heif_items(file: BinaryIO) -> None:
    """Refuse a HEIF file with a damaged item type.

    pi-heif 1.4 crashes the process on an item whose type is not UTF-8, as after one flipped bit.
    """
    _, is_heif = Image.OPEN["HEIF"]
    if is_heif and is_heif(file.read(16)):
        file.seek(0)
        if not all((item[1] + item[2]).isascii() for item in _HEIF_ITEM.finditer(file.read())):
            raise ImageError("the picture is damaged (the type of an item is not text)", "damaged")


def _formats() -> list[str]:
    Image.init()
    if "HEIF" not in Image.OPEN:  # After `init`, so that an AVIF file with HEIF's brand goes to Pillow's own.
        pi_heif.register_heif_opener()
    return Image.ID


class _LimitedFile(io.FileIO):
    """This file fails once three times `MAX_MEGABYTES` were read from it.

    Some formats read to the end for their header, and a HEIC file is read so up to three times.
    """

    _read_bytes = 0

    def readinto(self, buffer: Any) -> int:
        self._count(len(buffer))
        return super().readinto(buffer) or 0

    def readall(self) -> bytes:
        self._count(os.fstat(self.fileno()).st_size - self.tell())
        return super().readall()

    def _count(self, size_bytes: int) -> None:
        self._read_bytes += size_bytes
        check_size(self._read_bytes, 3 * MAX_MEGABYTES)


def exif_times(path: Path) -> tuple[list[str], str]:
    """Return what a file's EXIF says of when it was taken, and of when it was last edited.

    No pixel is decoded. A file that is no image, or has no EXIF, gives no times.
    """
    try:
        if not path.is_file():  # Opening a pipe might never end.
            return [], ""
        with io.BufferedReader(_LimitedFile(path)) as file:
            exif = Image.Image.getexif(_open_header(file))  # PNG's own method decodes the image.
            tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
    except Exception:  # noqa: BLE001 - The download stage says what is wrong with the file.
        return [], ""
    taken = (ExifTags.Base.DateTimeOriginal, ExifTags.Base.DateTimeDigitized)
    return [str(tags[tag]) for tag in taken if tag in tags], str(tags.get(ExifTags.Base.DateTime, ""))


def orientation_of(data: bytes) -> int:
    """Return the EXIF orientation that `open_image` applies to a file; 1 for none."""
    return _orientation(_open(data, math.inf))


def for_any_decoder(data: bytes) -> bytes:
    """Return a file that plain Pillow decodes as `open_image` decodes `data`. Most files are that already."""
    image = _open(data, math.inf)
    profile = image.info.get("icc_profile")
    converted = isinstance(profile, bytes) and _transform(profile, image.mode) is not None
    is_plain = image.mode == "RGB" and image.format != "HEIF"
    if is_plain and not (converted or image.has_transparency_data or _orientation(image) > 1):
        return data
    return as_png(data)


def as_png(data: bytes) -> bytes:
    """Return the pixels of a stored image as a PNG file without metadata."""
    _decode(data, math.inf).save(png := io.BytesIO(), "PNG")
    return png.getvalue()


def _orientation(image: Image.Image) -> int:
    # Not `ImageOps.exif_transpose`: it writes the EXIF block again, which fails on many cameras' tags.
    try:
        value = image.getexif().get(ExifTags.Base.Orientation, 1)
        return int(value) if value in _TO_UPRIGHT else 1
    except Exception:  # noqa: BLE001 - A viewer shows an image whose EXIF block is broken as it is stored.
        return 1


def _to_rgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode == "F" or image.mode.startswith("I"):
        image = _to_eight_bits(image)
    if not image.has_transparency_data:
        return _to_srgb(image, profile)
    grey = image.mode in {"L", "LA", "La"}
    image = image.convert("LA" if grey else "RGBA")
    white = Image.new("RGB", image.size, "white")
    white.paste(_to_srgb(image.convert("L" if grey else "RGB"), profile), mask=image.getchannel("A"))
    return white


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Scale deep grey, which Pillow's own conversion clips to white.

    32-bit integers and floats state no range, so theirs is the smallest usual one that holds them.
    """
    values = np.nan_to_num(np.asarray(image, dtype=np.float32), posinf=0, neginf=0)
    if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
        white = 65535.0
    else:
        usual = (1.0, 255.0, 65535.0) if image.mode == "F" else (255.0, 65535.0)
        top = float(values.max())
        white = next((limit for limit in usual if top <= limit * 1.05), top)
    if getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0:
        values = white - values  # A TIFF whose zero is white, which Pillow inverts only up to 8 bits.
    grey = Image.fromarray(np.clip(values * (255 / white) + 0.5, 0, 255).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey


def _to_srgb(image: Image.Image, profile: object) -> Image.Image:
    if image.mode not in {"L", "RGB", "CMYK"}:
        image = image.convert("RGB")
    transform = _transform(profile, image.mode) if profile and isinstance(profile, bytes) else None
    return image.convert("RGB") if transform is None else transform.apply(image)


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return the conversion from a colour profile to sRGB.

    None for sRGB, and for a profile that is broken or made for another mode, which viewers ignore.
    """
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if (source.profile.profile_description or "").startswith("sRGB"):
            return None
        # Without its one-pixel cache, a transform can be shared between threads.
        flags = ImageCms.Flags.NOCACHE
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=flags)
    except (OSError, ValueError, ImageCms.PyCMSError):
        return None
