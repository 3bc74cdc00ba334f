"""What all commands share: argument types, messages on standard error, and exit codes."""

import argparse
import logging
import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from floatpose.runtime.errors import FloatposeError, InputError, missing_extra
from floatpose.runtime.redaction import scrubbed


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(InputError.exit_code, f"{self.prog}: {scrubbed(message)} (see --help)\n")


def at_least(minimum: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if int(text) < minimum:
            raise argparse.ArgumentTypeError(f"must be at least {minimum}")
        return int(text)

    return whole_number


def positive_number(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError("must be above 0")
    return float(text)


def width_x_height(text: str) -> tuple[int, int]:
    width, _, height = text.lower().partition("x")
    return int(width), int(height or width)


class _Say(logging.Handler):
    # Not a StreamHandler: a status line swaps standard error for its own while it shows.
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def say(message: str) -> None:
    print(f"{message}\n", end="", file=sys.stderr, flush=True)  # One write, even among threads.


@contextmanager
def one_line_errors(command: str, extra: str | None = None) -> Iterator[None]:
    """End `command` with one line and its exit code. `extra` holds its optional libraries."""

    def fail(message: object, code: int) -> NoReturn:
        say(f"{command}: {' '.join(str(message).splitlines())}")
        sys.exit(code)

    logger, handler = logging.getLogger("floatpose"), _Say()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    except FloatposeError as error:
        fail(error, error.exit_code)
    except BrokenPipeError:
        # Python flushes standard output as it exits, which would fail a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        fail("the program reading the output closed the pipe", FloatposeError.exit_code)
    except OSError as error:
        fail(error, FloatposeError.exit_code)
    except ModuleNotFoundError as error:
        if extra is None:
            raise
        fail(missing_extra(error, extra), InputError.exit_code)
    except KeyboardInterrupt:
        fail("interrupted", 130)
    finally:
        logger.removeHandler(handler)
