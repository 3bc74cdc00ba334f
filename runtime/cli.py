"""What all commands share: argument types, messages on standard error, and exit codes."""

import argparse
import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from floatpose.runtime.errors import FloatposeError, InputError


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(InputError.exit_code, f"{self.prog}: {message} (see --help)\n")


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


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def one_line_errors(command: str, extra: str | None = None) -> Iterator[None]:
    """End `command` with one line and its exit code. `extra` holds its optional libraries."""

    def fail(message: object, code: int) -> NoReturn:
        say(f"{command}: {' '.join(str(message).splitlines())}")
        sys.exit(code)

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
        fail(
            f"{error.name} is missing: install floatpose with its [{extra}] extra, "
            f'as in pip install ".[{extra}]"',
            InputError.exit_code,
        )
    except KeyboardInterrupt:
        fail("interrupted", 130)
