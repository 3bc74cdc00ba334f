"""Camera to keypoints."""

from floatpose.runtime import _quiet  # noqa: F401
from floatpose.runtime.errors import FloatposeError, InputError
from floatpose.runtime.estimator import Estimator
from floatpose.runtime.pipeline import stream
from floatpose.runtime.poses import Poses
from floatpose.runtime.result import Result

__all__ = ["Estimator", "FloatposeError", "InputError", "Poses", "Result", "stream"]
