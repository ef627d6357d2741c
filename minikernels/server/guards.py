"""What a request must pass before the model sees it."""

import re
import secrets

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from .messages import Settings

MAX_BODY_BYTES = 4 * 2**20
_LOCAL_HOST = re.compile(r"(localhost|127(\.\d+){3}|\[::1\])(:\d+)?", re.IGNORECASE)


def check_sender(request: Request, settings: Settings, is_local: bool) -> None:
    """Keeps out web pages, which can reach loopback through their reader's browser."""
    headers = request.headers
    host = headers.get("host", "")
    # A page's own name can be made to lead here, which is called DNS rebinding.
    if is_local and not _LOCAL_HOST.fullmatch(host):
        raise HTTPException(403, "the Host header must be localhost or its address")
    if headers.get("origin") not in (None, f"http://{host}", *settings.origins):
        raise HTTPException(
            403, "this Origin is not allowed: start the server with --allow-origin"
        )
    if settings.api_key and request.scope["path"] != "/health":
        scheme, _, key = headers.get("authorization", "").partition(" ")
        is_right = secrets.compare_digest(
            key.encode("latin-1"), settings.api_key.encode()
        )
        if scheme.lower() != "bearer" or not is_right:
            raise HTTPException(
                401,
                "the API key is missing or wrong: send Authorization: Bearer KEY",
                {"WWW-Authenticate": "Bearer"},
            )


async def read_body(request: Request) -> bytes:
    """A JSON body. One that is too large is refused before the rest of it comes."""
    kind, _, _ = request.headers.get("content-type", "").partition(";")
    # A page can send the other types to any site, with no preflight request.
    if kind.strip().lower() != "application/json":
        raise HTTPException(415, "the Content-Type header must be application/json")
    _check_size(int(request.headers.get("content-length", 0)))
    body = bytearray()
    try:
        async for piece in request.stream():
            body += piece
            _check_size(len(body))
    except ClientDisconnect:
        raise HTTPException(400, "the body was cut short") from None
    return bytes(body).removeprefix(b"\xef\xbb\xbf")  # A file's byte-order mark.


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, f"a body may have at most {MAX_BODY_BYTES:,} bytes")
