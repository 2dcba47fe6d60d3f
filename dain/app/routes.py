"""The app's HTTP interface. Only its own page uses it, so it may change with any release."""

import asyncio
import contextlib
import dataclasses
import json
import mimetypes
import sqlite3
import string
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, HTMLResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from dain.compare.page import VIEWER
from dain.errors import DainError, InputError
from dain.media.naming import IMAGE_SUFFIXES, VIDEO_SUFFIXES

from . import desktop
from .changes import changes
from .chooser import list_folder
from .outputs import FORMATS
from .session import EXAMPLE, Session
from .store import Clip, Preferences
from .workers import Event

Value = TypeVar("Value")

PAGE = Path(__file__).parent / "page"
MAX_REQUEST_BYTES = 64 << 20  # Of JSON. A dropped file may have any size.
_MEDIA_TYPES = mimetypes.MimeTypes()  # Python's own table. The system's may call a script plain text.
_TASKS_ON_A_JOB = ("plan", "preview", "estimate", "filmstrip", "cuts")


class Body:
    """A request's JSON object. Each value is checked as it is taken."""

    def __init__(self, fields: object) -> None:
        if not isinstance(fields, dict):
            raise InputError("the request is not a JSON object")
        self._fields = fields

    @classmethod
    async def of(cls, request: Request) -> "Body":
        if _length(request) > MAX_REQUEST_BYTES:
            raise InputError(f"a request may hold at most {MAX_REQUEST_BYTES >> 20} MiB")
        return cls(json.loads(await request.body()))

    def get(self, name: str, kind: type[Value]) -> Value:
        """An absent value is empty, or zero."""
        value = self._fields.get(name, kind())
        if not isinstance(value, (int, float) if kind is float else kind):
            raise InputError(f"{name} must be a {kind.__name__}")
        return value  # type: ignore[return-value]

    def texts(self, name: str) -> list[str]:
        return list(map(str, self.get(name, list)))

    @property
    def preferences(self) -> Preferences:
        given = Body(self.get("preferences", dict))
        texts = {name: given.get(name, str) for name in ("purpose", "format", "folder")}
        return Preferences(options=given.get("options", dict), **texts)


class Routes:
    def __init__(self, session: Session, on_quit: Callable[[], None]) -> None:
        self._session, self._store, self._on_quit = session, session.store, on_quit

    def application(self) -> Starlette:
        mimetypes.add_type("text/javascript", ".js")  # Windows may have it registered as plain text.
        actions: dict[str, Callable[[Body], Awaitable[Any]]] = {
            "setup": self.setup,
            "machine": self.machine,
            "preferences": self.save_preferences,
            "folder": self.folder,
            "clips/add": self.add_clips,
            "clips/options": self.set_clip_options,
            "clips/remove": self.remove_clips,
            "clips/describe": self.describe,
            "clips/destination": self.destination,
            "clips/examine": self.examine,
            "drops/discard": self.discard_drop,
            "jobs/add": self.add_jobs,
            "jobs/cancel": self.cancel_jobs,
            "jobs/resume": self.resume_jobs,
            "jobs/remove": self.remove_jobs,
            "jobs/show": self.show_result,
            "jobs/playable-copy": self.playable_copy,
            "quit": self.quit,
        }
        routes = [
            Route("/", self.page),
            Route("/api/changes", self.changes),
            Route("/api/drops/{drop}", self.upload, methods=["PUT"]),
            Route("/api/jobs/{id}/result", self.result),
            *(Route(f"/api/{name}", _endpoint(action), methods=["POST"]) for name, action in actions.items()),
            Mount("/viewer", StaticFiles(directory=VIEWER)),
            Mount("/page", StaticFiles(directory=PAGE)),
        ]
        expected = (DainError, ValueError, OSError, sqlite3.Error, ClientDisconnect)
        return Starlette(routes=routes, exception_handlers=dict.fromkeys(expected, _refusal))

    async def page(self, _: Request) -> Response:
        template, viewer = (path.read_text("utf-8") for path in (PAGE / "index.html", VIEWER / "viewer.html"))
        return HTMLResponse(string.Template(template).substitute(viewer=viewer))

    async def changes(self, _: Request) -> Response:
        return StreamingResponse(changes(self._store), media_type="text/event-stream")

    async def upload(self, request: Request) -> Response:
        names = request.query_params.getlist("name")
        await self._session.uploads.receive(request.path_params["drop"], names, _length(request), request.stream())
        return _json(None)

    async def result(self, request: Request) -> Response:
        if not (path := self._session.result_of(request.path_params["id"])).is_file():
            raise InputError(f"{path.name} is a folder")
        return FileResponse(path, media_type=_MEDIA_TYPES.guess_type(f"result{path.suffix}")[0] or "video/*")

    async def setup(self, _: Body) -> Any:
        return {
            "suffixes": sorted(IMAGE_SUFFIXES | VIDEO_SUFFIXES),
            "fields": [vars(field) for field in self._session.form.fields.values()],
            "formats": FORMATS,
            "preferences": vars(next(iter(self._store.preferences), Preferences())),
        }

    async def machine(self, _: Body) -> Any:
        return self._session.previewer.run("machine")

    async def save_preferences(self, body: Body) -> None:
        self._store.preferences.put([body.preferences])

    async def folder(self, body: Body) -> Any:
        return await asyncio.to_thread(list_folder, body.get("path", str))

    async def add_clips(self, body: Body) -> Any:
        paths = [Path(path).absolute() for path in body.texts("paths")] + [EXAMPLE] * body.get("example", bool)
        if drop := body.get("drop", str):
            paths += self._session.uploads.files_of(drop)
        return await self._session.add_clips(paths)

    async def set_clip_options(self, body: Body) -> None:
        self._store.clips.change(body.get("clip", str), options=body.get("options", dict))

    async def remove_clips(self, body: Body) -> None:
        self._session.remove_clips(body.texts("ids"))

    async def describe(self, body: Body) -> Any:
        clip = self._store.clips[body.get("clip", str)]
        return self._session.previewer.run("describe", inputs=clip.inputs, may_skim=body.get("maySkim", bool))

    async def destination(self, body: Body) -> Any:
        return self._session.destination(self._clip(body), body.preferences)

    async def examine(self, body: Body) -> Any:
        if (task := body.get("task", str)) not in _TASKS_ON_A_JOB:
            raise InputError(f"there is no task {task!r}")
        return self._session.examine(task, self._clip(body), body.preferences, at=body.get("at", float))

    async def discard_drop(self, body: Body) -> None:
        self._session.delete_unused({body.get("drop", str)})

    async def add_jobs(self, body: Body) -> None:
        self._session.enqueue([self._store.clips[id] for id in body.texts("clips")], body.preferences)

    async def cancel_jobs(self, body: Body) -> None:
        for id in body.texts("ids"):
            self._session.runner.cancel(id)

    async def resume_jobs(self, body: Body) -> None:
        for id in body.texts("ids"):
            self._session.runner.resume(id, body.get("options", dict))

    async def remove_jobs(self, body: Body) -> None:
        await self._session.remove_jobs(body.texts("ids"))

    async def show_result(self, body: Body) -> None:
        desktop.show_in_folder(self._session.result_of(body.get("id", str)))

    async def playable_copy(self, body: Body) -> Any:
        path = self._session.result_of(id := body.get("id", str))
        rate = (self._store.jobs[id].result or {}).get("output_fps")
        return self._session.previewer.run("playable_copy", inputs=[str(path)], rate=rate)

    async def quit(self, _: Body) -> None:
        self._on_quit()

    def _clip(self, body: Body) -> Clip:
        """With the options that the page has for it now, which may still be on their way to the store."""
        return dataclasses.replace(self._store.clips[body.get("clip", str)], options=body.get("options", dict))


def _endpoint(action: Callable[[Body], Awaitable[Any]]) -> Callable[[Request], Awaitable[Response]]:
    """An action returns JSON, or a worker's events, which go out as lines of JSON."""

    async def endpoint(request: Request) -> Response:
        reply = await action(await Body.of(request))
        return _EventResponse(reply) if isinstance(reply, AsyncGenerator) else _json(reply)

    return endpoint


class _EventResponse(StreamingResponse):
    """Cancels the worker's task as soon as the page stops listening."""

    def __init__(self, events: AsyncGenerator[Event, None]) -> None:
        super().__init__(_lines(events), media_type="application/x-ndjson")
        self._events = events

    async def __call__(self, *arguments: Any) -> None:
        async with contextlib.aclosing(self._events):
            await super().__call__(*arguments)


async def _lines(events: AsyncIterator[Event]) -> AsyncIterator[str]:
    try:
        async for event in events:
            yield json.dumps(event) + "\n"
    except DainError as error:
        yield json.dumps({"error": str(error)}) + "\n"


def _json(value: Any, status: int = 200) -> Response:
    """In ASCII, so that a name which is not valid Unicode survives the way to the page and back."""
    return Response(json.dumps(value), status, media_type="application/json")


def _length(request: Request) -> int:
    if "transfer-encoding" in request.headers:
        raise InputError("a request must state its length")
    return int(request.headers.get("content-length", 0))


async def _refusal(_: Request, error: Exception) -> Response:
    return _json({"error": str(error)}, 400)
