"""Serves the viewer on the loopback, to the holder of its token alone."""

import secrets
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response

from evenhand.errors import InputError
from evenhand.viewer.pages import Pages

_LOOPBACK, _USUAL_PORT = "127.0.0.1", 8642
_HEADERS = {"Cache-Control": "no-store", "Referrer-Policy": "same-origin", "X-Content-Type-Options": "nosniff"}


def serve(run: Path, against: Path | None, port: int | None, say: Callable[[str], None]) -> None:
    """Runs until it is interrupted."""
    with _listening(port) as listener:
        token = secrets.token_urlsafe(24)
        app = make_app(run, against, token)
        say(f"Open http://{_LOOPBACK}:{listener.getsockname()[1]}/?token={token}")
        say("Whoever has this link on this machine can read the answers. Press Ctrl+C to stop.")
        # A log of requests would hold the token.
        config = uvicorn.Config(app, log_level="warning", access_log=False, proxy_headers=False, ws="none")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listening(port: int | None) -> socket.socket:
    try:
        return socket.create_server((_LOOPBACK, _USUAL_PORT if port is None else port))
    except OSError as error:
        if port is not None:
            raise InputError(f"Cannot listen on port {port}: {error.strerror}. Give another --port.") from None
        return _listening(0)


def make_app(run: Path, against: Path | None, token: str) -> Starlette:
    pages = Pages(run, against)
    # Cookies do not go by port, so each viewer names its own.
    cookie = f"evenhand-{secrets.token_hex(4)}"

    def is_token(given: str | None) -> bool:
        return secrets.compare_digest((given or "").encode(errors="replace"), token.encode())

    async def admit(request: Request, call_next: RequestResponseEndpoint) -> Response:
        response: Response
        ours = f"http://{request.headers['host']}"
        if request.headers.get("origin", ours if request.method in ("GET", "HEAD") else "") != ours:
            response = PlainTextResponse("This request came from another site.", 403)
        elif request.method == "GET" and is_token(request.query_params.get("token")):
            # The token leaves the address, so that a copied link does not carry it.
            response = RedirectResponse(request.url.remove_query_params("token"), 303)
            response.set_cookie(cookie, token, httponly=True, samesite="strict")
        elif is_token(request.cookies.get(cookie)):
            response = await call_next(request)
        else:
            response = PlainTextResponse("Open the link that `evenhand view` printed. It holds the token.", 403)
        response.headers.update(_HEADERS)
        return response

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        yield
        with suppress(InputError):
            pages.close()

    return Starlette(
        routes=pages.routes,
        middleware=[
            Middleware(TrustedHostMiddleware, allowed_hosts=[_LOOPBACK, "localhost"], www_redirect=False),
            Middleware(BaseHTTPMiddleware, dispatch=admit),
        ],
        exception_handlers={InputError: pages.refusal},
        lifespan=lifespan,
    )
