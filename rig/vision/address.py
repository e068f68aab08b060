"""A network camera's URL, which may hold a password anywhere: before the host, or after it."""

import re
from collections.abc import Iterable
from pathlib import PurePath
from urllib.parse import urlsplit

from rig.helpers import UserError

SCHEMES = ("http", "https", "rtsp", "rtsps")
# With its scheme left out, it shows by a user before the host, or by fields after it.
_URL = re.compile(
    r"[a-z][\w+.-]*://.*|(?<!\S)(?![a-z]:[\\/])\S+:\S*@.*|\S*(?:[?&]\w+|pass\w*|pwd)=.*",
    re.DOTALL | re.IGNORECASE,
)
NEEDS_SCHEME = "A camera's URL must start with http://, https://, rtsp:// or rtsps://."
HIDDEN = "(a hidden address)"


def is_url(source: object) -> bool:
    return isinstance(source, str) and "://" in source


def shown(text: str) -> str:
    """With no more of any URL than its scheme, host and port."""
    return _URL.sub(lambda match: _origin(match[0]) or HIDDEN, text)


def scrubbed(message: str, typed: Iterable[str]) -> str:
    """For a message that may quote what the user typed, either as it was or as a path."""
    for word in typed:
        value = word.partition("=")[2] if word.startswith("--") else word
        if (safe := shown(value)) != value:
            for form in value, repr(value)[1:-1], str(PurePath(value)):
                message = message.replace(form, safe)
    return message


def check(url: str) -> None:
    if url.partition("://")[0].lower() not in SCHEMES:
        raise UserError(NEEDS_SCHEME)
    try:
        parts = urlsplit(url)
        if parts.hostname and parts.port != 0:
            return
    except ValueError:
        pass
    raise UserError(
        "The camera's URL has no valid host and port. In a password, write / as %2F, ? as %3F "
        "and # as %23."
    )


def _origin(url: str) -> str:
    # With an @ further on, what looks like the host could be the start of a password.
    match = re.fullmatch(r"([A-Za-z]+://)(?:[^/?#]*@)?([\w.-]+|\[[\w:]+\])(:\d+)?([/?][^@]*)?", url)
    return "".join(filter(None, match.groups()[:3])) if match else ""
