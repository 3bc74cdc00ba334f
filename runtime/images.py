"""Read still images."""

from pathlib import Path

import cv2
import numpy as np

from floatpose.runtime.arrays import Image
from floatpose.runtime.errors import InputError

IMAGE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})


def read_image(path: Path, as_stored: bool = False) -> Image:
    """The picture as a viewer shows it, with any EXIF turn applied, unless `as_stored`."""
    flags = cv2.IMREAD_COLOR | (cv2.IMREAD_IGNORE_ORIENTATION if as_stored else 0)
    try:
        image = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except cv2.error:
        image = None
    if image is None:
        raise InputError(f"{path} is damaged, too large or not an image")
    return image
