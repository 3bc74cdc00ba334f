"""What the user asks of an export."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Request:
    precision: Literal["fp32", "int8"]
    val: Sequence[Path]
    """Label files to check on, in place of the run's own."""
    reference: str = "labels"
    """Where the images that the folder keeps come from: labels, demo, or a label file's path."""
