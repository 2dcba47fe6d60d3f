"""Starts the app, or leads to the one that is running already."""

import asyncio
import contextlib
import socket
import threading
import webbrowser
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from urllib.parse import urlsplit

import filelock
import uvicorn

from dain.errors import DainError

from .desktop import data_folder
from .form import Form
from .guard import Guard
from .routes import Routes
from .session import Session

_LOOPBACK = "127.0.0.1"
_SECONDS_FOR_THE_OTHER_TO_START = 0.5


class _Server(uvicorn.Server):
    def __init__(self, session: Session, port: int) -> None:
        self.guard = Guard(Routes(session, self.quit).application(), port)
        super().__init__(
            uvicorn.Config(
                self.guard,
                http="h11",
                ws="none",
                lifespan="off",
                log_config=None,
                access_log=False,
                proxy_headers=False,
            )
        )

    def quit(self) -> None:
        self.should_exit = True

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Ctrl-C is the ordinary way to quit, so it is not raised again afterwards."""
        self.quit()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Pages hold streams open for as long as they like, so they are not waited for."""
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await super().shutdown(sockets)


def serve(form: Form, port: int | None, opens_browser: bool, say: Callable[[str], None]) -> None:
    """Prints the address, and returns when the user quits. There is one app for each data folder."""
    folder = data_folder()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    address_file, lock = folder / "address", filelock.FileLock(folder / "lock")
    try:
        lock.acquire(timeout=_SECONDS_FOR_THE_OTHER_TO_START)
    except filelock.Timeout:
        say("the app is already running, at this address")
        print(address := address_file.read_text("ascii"), flush=True)
        if opens_browser:
            webbrowser.open(address)
        return
    try:
        with _listen(port, address_file) as listener:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each small reply waits 40 ms.
            asyncio.run(_serve(Session(folder, form), listener, address_file, opens_browser, say))
    finally:
        lock.release()


def _listen(port: int | None, address_file: Path) -> socket.socket:
    """Unless a port was asked for, the last run's is tried first, so that its pages can reconnect."""
    if port is None:
        with contextlib.suppress(OSError, ValueError):
            return socket.create_server((_LOOPBACK, urlsplit(address_file.read_text("ascii")).port or 0))
    try:
        return socket.create_server((_LOOPBACK, port or 0))
    except OSError as error:
        raise DainError(f"cannot listen on port {port}: {error.strerror}") from error


async def _serve(
    session: Session, listener: socket.socket, address_file: Path, opens_browser: bool, say: Callable[[str], None]
) -> None:
    port = listener.getsockname()[1]
    server, root = _Server(session, port), f"http://{_LOOPBACK}:{port}/?token="
    address_file.touch(mode=0o600)
    address_file.write_text(root + server.guard.secret, "ascii")
    print(root + server.guard.secret, flush=True)
    say("open that address in a browser; Ctrl-C quits, and unfinished jobs carry on at the next start")
    if opens_browser:  # In a thread, because some browsers' commands return only when the browser closes.
        threading.Thread(target=webbrowser.open, args=(root + server.guard.new_ticket(),), daemon=True).start()
    runner = asyncio.create_task(session.runner.run())
    runner.add_done_callback(lambda _: server.quit())
    try:
        await server.serve([listener])
    finally:
        runner.cancel()
        await session.previewer.stop()
        with contextlib.suppress(asyncio.CancelledError):
            await runner
        session.store.database.close()
