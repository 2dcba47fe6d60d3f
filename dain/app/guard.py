"""Keeps out other users of the machine, and other pages in the same browser."""

import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; "
        "media-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",  # A page on another port is same-site, and so gets the cookie sent.
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_NO_SECRET = "This address lacks dain's secret. Start dain again to open its page, or use the whole address it printed."


class Guard:
    """ASGI middleware. Each request needs the secret, in its address or in the cookie that such a request sets."""

    def __init__(self, app: ASGIApp, port: int) -> None:
        self._app = app
        self._cookie = f"dain-{port}"  # Browsers share cookies between the ports of a host.
        self._tickets: set[str] = set()
        self.secret = secrets.token_urlsafe(32)

    def new_ticket(self) -> str:
        """Stands for the secret once. Other users can read the command that starts a browser."""
        self._tickets.add(ticket := secrets.token_urlsafe(32))
        return ticket

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, headers, respond = Request(scope), dict(_HEADERS), self._app
        host = request.headers.get("host", "")
        if host.partition(":")[0] not in ("127.0.0.1", "localhost"):
            respond = PlainTextResponse("dain answers only as 127.0.0.1 or localhost.", 403)
        elif request.headers.get("origin", f"http://{host}") != f"http://{host}":
            respond = PlainTextResponse("dain answers only its own page.", 403)
        elif self._admits(request.query_params.get("token", "")):
            headers["Set-Cookie"] = f"{self._cookie}={self.secret}; Path=/; HttpOnly; SameSite=Strict"
        elif not self._is_secret(request.cookies.get(self._cookie, "")):
            respond = PlainTextResponse(_NO_SECRET, 403)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(headers)
            await send(message)

        await respond(scope, receive, send_with_headers)

    def _admits(self, token: str) -> bool:
        is_ticket = token in self._tickets
        self._tickets.discard(token)
        return is_ticket or self._is_secret(token)

    def _is_secret(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(), self.secret.encode())
