"""A turned, scaled window on a frame. Training, evaluation and streaming all cut with it."""

import cmath
import math
from dataclasses import dataclass

import cv2
import numpy as np

from floatpose.runtime.arrays import Array, Image, Size

OUTSIDE = (114, 114, 114)
"""The colour of whatever lies beyond the frame."""

BODY_PADDING = 1.2
"""How much larger than a body its crop is."""


def rotation(degrees: float) -> Array:
    """The matrix that turns column vectors clockwise on screen."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])


@dataclass(frozen=True)
class Crop:
    centre: tuple[float, float]
    scale: float
    """Frame pixels per crop pixel."""
    angle: float
    """A body that leans this many degrees clockwise in the frame is upright in the crop."""
    size: Size

    @classmethod
    def around(
        cls, points: Array, size: Size, angle: float = 0.0, padding: float = BODY_PADDING
    ) -> "Crop":
        """The smallest window at `angle` that holds `points`, enlarged by `padding`."""
        turn = cmath.rect(1.0, math.radians(angle))
        upright = [complex(x, y) / turn for x, y in points.tolist()]
        xs, ys = [point.real for point in upright], [point.imag for point in upright]
        low, high = complex(min(xs), min(ys)), complex(max(xs), max(ys))
        middle, extent = turn * (low + high) / 2, high - low
        scale = max(max(extent.real, 1.0) / size[0], max(extent.imag, 1.0) / size[1]) * padding
        return cls((middle.real, middle.imag), scale, angle, size)

    @classmethod
    def of_frame(cls, image: Image, size: Size, centred: bool = True) -> "Crop":
        """The whole frame, letterboxed in the middle or at the top left."""
        width, height = size_of(image)
        scale = max(width / size[0], height / size[1])
        across, down = (width, height) if centred else (size[0] * scale, size[1] * scale)
        return cls((across / 2 - 0.5, down / 2 - 0.5), scale, 0.0, size)

    @property
    def axis(self) -> complex:
        """The step in the frame that one crop pixel to the right comes to, as x + yj."""
        return cmath.rect(self.scale, math.radians(self.angle))

    @property
    def origin(self) -> complex:
        """Where the crop's first pixel lies in the frame."""
        return complex(*self.centre) - self.axis * complex(self.size[0] - 1, self.size[1] - 1) / 2

    def to_frame(self, points: Array) -> Array:
        matrix = self._crop_to_frame()
        return points @ matrix[:, :2].T + matrix[:, 2]

    def from_frame(self, points: Array) -> Array:
        middle = (np.array(self.size) - 1) / 2
        return (points - self.centre) @ rotation(self.angle) / self.scale + middle

    def cut(self, image: Image) -> Image:
        # Bilinear sampling skips most pixels when it shrinks by 3: sample finer, then average.
        finer = 1 if self.scale < 3 else 2 if self.scale < 4 else 4
        width, height = self.size
        fine = Crop(self.centre, self.scale / finer, self.angle, (width * finer, height * finer))
        pixels = cv2.warpAffine(
            image,
            fine._crop_to_frame(),
            fine.size,
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderValue=OUTSIDE,
        )
        return pixels if finer == 1 else cv2.resize(pixels, self.size, interpolation=cv2.INTER_AREA)

    def _crop_to_frame(self) -> Array:
        axis, origin = self.axis, self.origin
        return np.array([[axis.real, -axis.imag, origin.real], [axis.imag, axis.real, origin.imag]])


def inside(points: Array, size: tuple[float, float]) -> Array:
    """Which of `points` lie on an image of `size`."""
    return ((points >= -0.5) & (points <= np.array(size) - 0.5)).all(axis=-1)


def size_of(image: Image) -> Size:
    return image.shape[1], image.shape[0]
