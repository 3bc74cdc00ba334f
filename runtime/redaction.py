"""Keep passwords out of everything that names a camera or a broker."""

import re

# Query values are hidden unless their key is known to tell streams apart and nothing more.
HARMLESS_KEYS = ("action", "camera", "channel", "fps", "profile", "resolution", "stream", "subtype")

_CREDENTIALS = re.compile(r"([a-z][a-z0-9+.-]*:/+)?(.*)@(.*)", re.IGNORECASE | re.DOTALL)
_QUERY_VALUE = re.compile(rf"(?<=[?&;])(?!(?:{'|'.join(HARMLESS_KEYS)})=)([^=&;]+=)?[^&]+")
# Some cameras take the password in the path, as in /user=admin_password=secret_channel=1.
_PATH_SECRET = re.compile(r"((?:pass(?:word|wd)?|pwd?|secret|token|key)=)[^&]*", re.IGNORECASE)


def redacted(address: str) -> str:
    if parts := _CREDENTIALS.fullmatch(address):
        scheme, login, rest = parts.groups("")
        # With a key=value before it, the @ may itself be part of a password further along.
        address = scheme + ("***" if "=" in re.split("[/?]", login + "/", maxsplit=1)[1] else rest)
    return _PATH_SECRET.sub(r"\1***", _QUERY_VALUE.sub(r"\1***", address))


def scrubbed(message: str) -> str:
    """A message that may quote what the user typed."""
    return re.sub(r"\S*[:=]\S*", lambda word: redacted(word[0]), message)
