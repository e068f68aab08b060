"""A network camera's URL, which may hold a password anywhere: before the host, or after it."""

import re
from urllib.parse import urlsplit

from rig.helpers import UserError

SCHEMES = ("http", "https", "rtsp", "rtsps")
_URL = re.compile(r"[A-Za-z][\w+.-]*://.*|\S+:\S*@.*", re.DOTALL)


def is_url(source: object) -> bool:
    return isinstance(source, str) and "://" in source


def shown(text: str) -> str:
    """With no more of any URL than its scheme, host and port."""
    return _URL.sub(lambda match: _origin(match[0]) or "a camera's URL", text)


def check(url: str) -> None:
    if url.partition("://")[0].lower() not in SCHEMES:
        raise UserError("A camera's URL must start with http://, https://, rtsp:// or rtsps://.")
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
