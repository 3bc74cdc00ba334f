"""Find the files that labels name, after a project has moved or come from Windows."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath

from floatpose.runtime.errors import InputError


def places_of(name: str, folders: Sequence[Path]) -> Iterator[Path]:
    """`name` under each of `folders`, and then ever shorter ends of it."""
    yield folders[0] / name.replace("\\", "/")
    path = PureWindowsPath(name)  # It splits at both kinds of slash.
    parts = path.parts[bool(path.anchor) :]
    for start in range(len(parts)):
        for folder in folders:
            yield folder.joinpath(*parts[start:])


class Locator:
    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = folders
        self._name_of: dict[Path, str] = {}

    def file(self, name: str, where: object) -> Path:
        # Unlike Path.is_file, this takes a name that no file could have.
        found = next(filter(os.path.isfile, places_of(name, self._folders)), None)
        if found is None:
            raise InputError(f"{where} names {name}, which is not in or near {self._folders[0]}")
        # By their last parts alone, day1/img.png and day2/img.png would be the same picture.
        other = self._name_of.setdefault(found, name)
        shorter, longer = sorted((PureWindowsPath(n).parts[::-1] for n in (name, other)), key=len)
        if longer[: len(shorter)] != shorter:
            raise InputError(f"{where} names {other} and {name}, but only {found} is there")
        return found.resolve()
