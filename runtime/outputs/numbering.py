"""Name output files so that none is ever overwritten."""

import re
from pathlib import Path

from floatpose.runtime.errors import InputError


def claim_next(path: Path) -> Path:
    """Create, empty, the first new one of out.jsonl, out.0001.jsonl, out.0002.jsonl and so on."""
    pattern = re.compile(rf"{re.escape(path.stem)}\.([0-9]{{4,}}){re.escape(path.suffix)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Past the highest number, so that names stay in order when old files are cleared away.
        matches = (pattern.fullmatch(entry.name) for entry in path.parent.iterdir())
        number = max((int(match[1]) + 1 for match in matches if match), default=0)
        while True:
            candidate = path.with_name(f"{path.stem}.{number:04}{path.suffix}") if number else path
            try:
                candidate.touch(exist_ok=False)
            except FileExistsError:
                number += 1
            else:
                return candidate
    except (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError) as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
