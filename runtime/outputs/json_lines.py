"""JSON Lines, to a pipe or to numbered files."""

import json
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from floatpose.runtime.errors import FloatposeError
from floatpose.runtime.outputs.numbering import claim_next
from floatpose.runtime.result import Result

log = logging.getLogger("floatpose")
_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False)


def encoded(record: dict[str, Any]) -> bytes:
    return _ENCODER.encode(record).encode()


class LinesToPipe:
    def __init__(self, pipe: BinaryIO, name: str) -> None:
        self._pipe, self._name = pipe, name

    def write(self, result: Result) -> None:
        _write_line(self._pipe, encoded(result.record()), self._name)

    def close(self) -> None:
        with suppress(OSError):  # Every line was flushed, or its failure reported, already.
            self._pipe.close()


class LinesToFiles:
    def __init__(self, path: Path, rotate_bytes: int | None = None) -> None:
        self._pattern, self._rotate_bytes = path, rotate_bytes
        self._open_next()

    def write(self, result: Result) -> None:
        line = encoded(result.record())
        if self._rotate_bytes and 0 < self._file.tell() >= self._rotate_bytes - len(line):
            self.close()
            self._open_next()
        _write_line(self._file, line, self._path)

    def close(self) -> None:
        with suppress(OSError), self._file:  # As above.
            os.fsync(self._file.fileno())

    def _open_next(self) -> None:
        self._path = claim_next(self._pattern)
        self._file = self._path.open("ab")
        log.info("Writing %s", self._path)


def _write_line(file: BinaryIO, line: bytes, name: object) -> None:
    try:
        file.write(line + b"\n")
        file.flush()  # A kill can then cut the last line only.
    except BrokenPipeError:
        raise FloatposeError(f"the program reading {name} closed the pipe") from None
    except OSError as error:
        raise FloatposeError(f"cannot write {name}: {error.strerror}") from None
