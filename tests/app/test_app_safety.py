"""The app can read and write the user's files, so only the user's own page may ask it to."""

import functools
import http.server
import json
import os
import stat
import sys
import threading
from urllib.parse import quote, urlsplit

import pytest
from app_harness import read_video, wait_for, write_video

pytestmark = [pytest.mark.slow, pytest.mark.posix]

MARKUP = """<img src=x onerror="document.title='run'"> &amp; $viewer 動画"""
REQUESTS = [
    ("GET", "/"),
    ("GET", "/page/scripts/main.js"),
    ("GET", "/api/changes"),
    ("POST", "/api/folder"),
    ("PUT", "/api/drops/00000000?name=a.mp4"),
]


def status(app, method, path, body=b"{}", **headers):
    with app.open(method, path, body, headers) as response:
        return response.status


@pytest.mark.skipif(sys.platform != "linux", reason="reads the kernel's table of sockets")
def test_it_listens_on_loopback_only_and_keeps_its_secret_from_other_users(app):
    with open("/proc/net/tcp") as table:
        listeners = [row[1] for row in map(str.split, table) if row[3] == "0A" and row[1].endswith(f"{app.port:04X}")]
    assert listeners == [f"0100007F:{app.port:04X}"]
    assert [stat.S_IMODE(path.stat().st_mode) for path in (app.data, app.data / "address")] == [0o700, 0o600]


@pytest.mark.parametrize(("method", "path"), REQUESTS)
def test_each_request_needs_the_secret_and_the_apps_own_host_and_origin(app, method, path):
    assert status(app, method, path, Cookie="") == 403
    assert status(app, method, path, Cookie=f"dain-{app.port}=wrong") == 403
    assert status(app, method, f"{path.partition('?')[0]}?token=%C3%A9", Cookie="") == 403
    assert status(app, method, path, Host=f"localhost.example.invalid:{app.port}") == 403
    for origin in ("null", "http://example.invalid", "http://127.0.0.1:1"):
        assert status(app, method, path, Origin=origin) == 403
    assert status(app, method, path, Origin=f"http://127.0.0.1:{app.port}") == 200
    app.call("drops/discard", drop="00000000")


def test_the_secret_moves_into_a_cookie_that_scripts_cannot_read(page, app):
    assert app.secret not in page.browser.current_url
    cookie = page.browser.get_cookie(f"dain-{app.port}")
    assert (cookie["value"], cookie["httpOnly"], cookie["sameSite"]) == (app.secret, True, "Strict")
    assert page.run("return document.cookie") == ""


def test_the_browser_is_started_with_a_ticket_that_works_once(own_app):
    own_app.add_program(
        "browser", f'echo "$1" > "{own_app.home}/new" && mv "{own_app.home}/new" "{own_app.home}/opened"'
    )
    own_app.environment["BROWSER"] = "browser"
    own_app.command = [sys.executable, "-c", "import sys, dain.cli.app; sys.exit(dain.cli.app.launch())"]
    own_app.start()
    wait_for((own_app.home / "opened").exists, "the browser")
    query = urlsplit((own_app.home / "opened").read_text().strip()).query
    assert own_app.secret not in query
    assert [status(own_app, "GET", f"/?{query}", Cookie="") for _ in range(2)] == [200, 403]


@pytest.fixture
def other_site(tmp_path):
    """On another port of the same host, where the browser does send the cookie."""
    (tmp_path / "index.html").write_text("<title>other</title>")
    (tmp_path / "dot.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" width="1" height="1"/>')
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_the_page_loads_nothing_from_outside_and_another_page_gets_nothing_from_it(page, app, other_site):
    loads = """return new Promise((done) => Object.assign(new Image(),
        {onload: () => done(true), onerror: () => done(false), src: arguments[0]}))"""
    own = f"http://127.0.0.1:{app.port}"
    assert page.run(loads, f"{own}/page/logo.svg") and not page.run(loads, f"{other_site}/dot.svg")
    assert page.run("return fetch(arguments[0], {mode: 'no-cors'}).then(() => 'sent', () => 'no')", other_site) == "no"
    page.browser.get(other_site)
    assert page.run(loads, f"{other_site}/dot.svg") and not page.run(loads, f"{own}/page/logo.svg")
    send = """return fetch(arguments[0], {method: "POST", mode: "no-cors", credentials: "include",
        body: '{"example": true}'}).catch(() => {})"""
    page.run(send, f"{own}/api/clips/add")
    assert app.records("clips") == []
    page.browser.get_log("browser")


def test_only_the_result_of_a_finished_job_is_served(app, tmp_path):
    source = write_video(tmp_path / "in.mp4")
    app.enqueue(source)
    (job,) = app.finished_jobs()
    with app.open("GET", f"/api/jobs/{job['id']}/result") as response:
        assert response.read() == (tmp_path / "in.2x.mp4").read_bytes()
    (clip,) = app.records("clips")
    for name in (clip["id"], quote(str(source), safe=""), str(source)):
        assert status(app, "GET", f"/api/jobs/{name}/result") in (400, 404)
    for path in ("/page/../guard.py", "/page/%2e%2e/guard.py", "/viewer/../page.py", f"/page/{source}"):
        assert status(app, "GET", path) == 404


@pytest.mark.parametrize(
    "target", ["00000000?name=..&name=a.mp4", "00000000?name=../a.mp4", "00000000?name=", "00000000", "..?name=a.mp4"]
)
def test_a_dropped_file_cannot_leave_its_folder(app, target):
    assert status(app, "PUT", f"/api/drops/{target}") == 400
    assert list(app.data.rglob("a.mp4")) == []


@pytest.mark.parametrize(
    "preferences",
    [{"options": {"overwrite": True}}, {"options": {"fps": True}}, {"options": []}, {"format": "/../a.mp4"}],
)
def test_a_request_that_the_page_would_never_send_is_refused(app, tmp_path, preferences):
    body = json.dumps({"clips": app.add(tmp_path / "in.mp4"), "preferences": preferences})
    assert status(app, "POST", "/api/jobs/add", body) == status(app, "POST", "/api/jobs/add", b"[") == 400
    assert app.records("jobs") == []


def test_names_and_messages_stay_text(page, app, tmp_path):
    (folder := tmp_path / f"{MARKUP} folder").mkdir()
    write_video(folder / f"{MARKUP} a.mp4")
    (folder / f"{MARKUP} b.mp4").write_text("no video")
    page.press("Choose files")
    page["#places button"]
    page.type("#folder-path", str(tmp_path))
    page.press(MARKUP, "#entries")
    page.shows("#entries", f"{MARKUP} b.mp4")
    page.press("Open the whole folder")
    page.shows("#clip-name", MARKUP)
    page.press("Start all")
    page.shows(".job.failed .note", f"{MARKUP} b.mp4 is not a video")
    page.press("Play", "#queue")
    page.shows("#player", f"{MARKUP} folder")
    assert page.all("img[src=x]") == [] and page.browser.title == "dain"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_unicode_survives(app, tmp_path):
    write_video(tmp_path / "in.mp4").rename(tmp_path / os.fsdecode(b"caf\xe9.mp4"))
    (entry,) = app.call("folder", path=str(tmp_path))["entries"]
    app.enqueue(entry["path"])
    (job,) = app.finished_jobs()
    assert status(app, "GET", f"/api/jobs/{job['id']}/result") == 200


def test_no_file_is_replaced_or_deleted(app, tmp_path):
    source = write_video(tmp_path / "in.mp4")
    (tmp_path / "in.2x.mp4").write_text("mine")
    app.enqueue(source, factor="128")  # It keeps the others waiting.
    app.enqueue(source)
    app.enqueue(source)
    (tmp_path / "in.2x (2).mp4").write_text("mine too")
    app.call("jobs/cancel", ids=[app.records("jobs")[0]["id"]])
    assert [job["output"]["name"] for job in app.finished_jobs()[1:]] == ["in.2x (4).mp4", "in.2x (3).mp4"]
    app.clear()
    assert [(tmp_path / name).read_text() for name in ("in.2x.mp4", "in.2x (2).mp4")] == ["mine", "mine too"]
    assert [len(read_video(tmp_path / f"in{label}.mp4")) for label in ("", ".2x (3)", ".2x (4)")] == [12, 24, 24]
