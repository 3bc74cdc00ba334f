"""Changes to an image that leave its labels true."""

import cv2
import numpy as np

from floatpose.runtime.arrays import Image
from floatpose.runtime.crop import size_of


def relit(image: Image, random: np.random.Generator) -> Image:
    """The same view under other light, or through a worse camera."""
    saturation = 0.0 if random.random() < 0.08 else random.uniform(0.6, 1.3)
    gain = random.uniform(0.7, 1.25) * random.uniform(0.92, 1.08, 3)
    mixing = (saturation * np.eye(3) + (1 - saturation) / 3) * gain[:, None]
    offset = 128 * (1 - gain) + random.uniform(-25, 25)
    image = cv2.transform(image, np.column_stack([mixing, offset]))
    if random.random() < 0.12:
        image = cv2.GaussianBlur(image, (0, 0), random.uniform(0.5, 1.3))
    if random.random() < 0.12:
        noise = random.uniform(2, 8) * random.standard_normal(image.shape, np.float32)
        image = np.clip(image + noise, 0, 255).astype(np.uint8)
    return image


def occluded(image: Image, random: np.random.Generator) -> Image:
    """Hide a rectangle behind a flat colour, or behind another part of the image upside down."""
    size = np.array(size_of(image))
    width, height = patch = np.maximum(size * random.uniform(0.1, 0.3, 2), 1).astype(int)
    (x, y), (from_x, from_y) = random.integers(0, size - patch + 1, (2, 2))
    cover = image[from_y : from_y + height, from_x : from_x + width][::-1]
    result = image.copy()
    result[y : y + height, x : x + width] = (
        cover if random.random() < 0.5 else random.integers(0, 256, 3)
    )
    return result
