"""Read still images."""

from pathlib import Path

import cv2
import numpy as np

from floatpose.runtime.arrays import Image
from floatpose.runtime.errors import InputError

IMAGE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})


def read_image(path: Path) -> Image:
    """The picture as a viewer shows it, with any EXIF turn applied."""
    try:
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except cv2.error:
        image = None
    if image is None:
        raise InputError(f"{path} is damaged, too large or not an image")
    return image
