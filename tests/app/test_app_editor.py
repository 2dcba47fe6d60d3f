"""Choosing, the settings, the timeline and the preview, in a real browser and with the real pipeline."""

import shlex

import numpy as np
import pytest
from app_harness import Page, pan, read_video, wait_for, write_video
from PIL import Image
from selenium.webdriver import ActionChains, Keys

from dain.cli import main
from dain.cli.app import job_form
from dain.options import Options

pytestmark = [pytest.mark.slow, pytest.mark.posix]

_READ_SCREEN = """const screen = document.getElementById("screen");
    return [...screen.getContext("2d").getImageData(0, 0, screen.width, screen.height).data]"""


def on_screen(page):
    return np.reshape(page.run(_READ_SCREEN), (64, -1, 4))[..., :3]


def nearest(picture, frames):
    return int(np.argmin([np.abs(picture - frame).mean() for frame in frames]))


def test_the_example_goes_from_the_first_screen_to_a_result_that_plays(page, app):
    page.press("Try the example")
    page.shows("#clip-facts", "640 \N{MULTIPLICATION SIGN} 360 · 24 frames a second · 2 s · with sound")
    page.shows("#outcome", "24 → 48 frames a second")
    page.type("#to", "0.25")
    page.shows("#outcome", "0.25 s · 12 frames")
    page.shows("#estimate", "on this computer")
    page.press("Start")
    page.press("Play", "#queue")
    wait_for(lambda: page.run("return document.querySelector('video').currentTime > 0"), "playback")
    assert page["video"].get_property("videoWidth") == 640
    assert len(read_video(app.results / "bunny.2x.mp4")) == 12


def test_the_chooser_walks_folders_and_opens_files_where_they_lie(page, app, tmp_path):
    (tmp_path / "trip").mkdir()
    clips = [write_video(tmp_path / "trip" / name) for name in ("day 10.mp4", "day 2.mp4")]
    (tmp_path / "trip" / "notes.txt").write_text("no video")
    page.press("Choose files")
    page["#places button"]
    page.type("#folder-path", str(tmp_path / "nowhere"))
    page.shows("#listing-note", "No such file or directory")
    page.type("#folder-path", str(tmp_path))
    page.press("trip", "#entries")
    page.shows("#entries .name", "day 2.mp4\nday 10.mp4")
    assert "notes" not in page.text("#entries")
    page.press("day 10", "#entries")
    page["#take-files"].click()
    page.shows("#command, #output-name", "day 10.2x.mp4")
    assert str(clips[0]) in page["#command"].get_property("textContent")
    page.press("Add files")
    page.press("Open the whole folder")
    page.shows("#clips", "day 10.mp4\n1 s · 12 fps\nday 2.mp4\n1 s · 12 fps")
    assert list((app.data / "dropped").iterdir()) == []


def test_dropped_files_are_copied_and_the_copies_go_when_nothing_needs_them(page, app, tmp_path):
    (tmp_path / "shot").mkdir()
    for index, frame in enumerate(pan(3)):
        Image.fromarray(frame).save(tmp_path / "shot" / f"{index}.png")
    page.drop(write_video(tmp_path / "dropped.mp4"), tmp_path / "shot")
    page.shows("#clips", "shot\n3 photos")
    page.shows("#output-folder", "dain")
    page.press("Start all 2")
    page.press("Clips")
    page.press("Remove all")
    assert [job["state"] for job in wait_for(app.finished_jobs)] == ["done", "done"]
    assert len(read_video(app.results / "dropped.2x.mp4")) == 24
    assert list(app.results.glob("shot.*.mp4"))
    wait_for(lambda: not list((app.data / "dropped").iterdir()), "the copies to go")
    assert (tmp_path / "dropped.mp4").exists()


def test_two_photos_make_a_clip_also_if_they_come_one_at_a_time(page, tmp_path):
    for name, frame in zip("ab", pan(2), strict=True):
        Image.fromarray(frame).save(tmp_path / f"{name}.png")
    page.drop(tmp_path / "a.png")
    page.shows("#unreadable", "Add a second photo")
    page.drop(tmp_path / "b.png")
    page.shows("#clip-name", "a.png and b.png")
    page.press("Slow motion")  # Its --slow must give way to the clip's own length.
    page.press("5", "#lengths")
    page.shows("#outcome", "2 → 150 pictures")
    page.shows("#status", "of 150")
    page.shows("#output-name", "a.5s.mp4")


def test_bad_files_get_a_message_beside_them_and_the_app_carries_on(page, app, tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("no video")
    whole = write_video(tmp_path / "whole.mkv", pan(40), codec="ffv1").read_bytes()
    (tmp_path / "half.mkv").write_bytes(whole[: len(whole) // 2])
    app.add(tmp_path)
    page.shows("#unreadable", "empty.mp4 is empty.")
    assert not page["#start"].is_enabled()
    page.shows("#clips .facts", "Cannot be used\nDamaged\nCannot be used\n3.3 s")
    page["#clips"].send_keys(Keys.DOWN)
    page.shows("#outcome", "half.mkv is truncated or damaged")
    page.press("Carry on with what can be read")
    page.shows("#notices", "half.mkv is truncated or damaged")
    page.wait_for_preview()
    page["#clips"].send_keys(Keys.DOWN)
    page.shows("#unreadable", "text.mp4 is not a video")
    page["#clips"].send_keys(Keys.DOWN)
    page.shows("#outcome", "12 → 24")
    assert "--allow-damage" not in page["#command"].get_property("textContent")


def test_a_large_file_is_described_from_its_header_before_it_is_read_through(page, app, tmp_path):
    path, padding = write_video(tmp_path / "large.mp4"), 300_000_000
    with path.open("ab") as file:
        file.write(padding.to_bytes(4) + b"free")
        file.truncate(file.tell() - 8 + padding)
    (clip,) = app.add(path)
    skimmed, whole = (app.call("clips/describe", clip=clip, maySkim=may_skim) for may_skim in (True, False))
    assert (skimmed.pop("isSkimmed"), whole.pop("isDamaged"), whole.pop("frames")) == (True, False, 12)
    assert skimmed == whole
    page.shows("#clip-facts", "1 s · no sound · 300 MB")
    page.wait_for_preview()


def test_each_purpose_sets_its_options_and_says_what_will_be_made(page, app, tmp_path):
    app.add(write_video(tmp_path / "in.mp4"))
    page.press("More options")
    for presses, outcome, flags in [
        (["Slow motion", "4"], "1 s → 4 s", "--slow 4"),
        (["Animation", "60"], "12 → 60", "--dedup --fps 60"),
        (["Loop"], "12 → 60", "--fps 60 --loop"),
        (["Smoother", "Double"], "12 → 24", "--factor 2"),
    ]:
        for label in presses:
            page.press(label, "#settings")
        page.shows("#outcome", outcome)
        page.shows("#command", f"in.mp4 {flags} -o")
    page.type("#amounts [type=text]", "fast")
    page.shows("#outcome", "--fps must be a number")
    page.press("Show that option")
    assert page.browser.switch_to.active_element == page["#option-fps"]
    page.type("#option-fps", "120")
    page["#format option[value='.gif']"].click()
    page.shows("#notices", "dain will make 50 frames a second, not 120")
    assert page["#amounts :checked"].get_property("value") == "120"


def test_the_form_has_every_option_that_suits_a_file():
    named = {name.removeprefix("no-").replace("-", "_") for name in job_form().fields}
    assert named >= {"model", "weights", "device", "encoder_option"}
    left_out = {"overwrite", "pipe_format", "live", "start_frame", "end_frame"}
    assert set(Options.__annotations__) - named - {"encoder_options"} == left_out


def test_the_copied_command_makes_the_same_frames_and_settings_survive_a_reload(page, app, tmp_path):
    app.add(write_video(tmp_path / "it's a $clip.mp4"))
    page.press("More options")
    page["#option-lossless"].click()
    page.type("#option-shutter", "180")
    page.type("#from", "0:00.25")
    page.shows("#command", "--start 0:00.25")
    wait_for(lambda: app.records("clips")[0]["options"], "the part to be stored")
    page.browser.refresh()
    page.shows("#more-badge", "2 changed")
    page.press("More options")
    page.shows("#command", "--lossless --shutter 180 --start 0:00.25")
    page.browser.execute_cdp_cmd(
        "Browser.grantPermissions", {"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]}
    )
    page.press("Copy", "#more")
    page.shows("#copy-command", "Copied")
    _, *words, output = shlex.split(page.run("return navigator.clipboard.readText()"))
    page.press("Start")
    page[".job.done"]
    assert main([*words, str(tmp_path / "by command.mp4")]) == 0
    assert np.array_equal(read_video(output), read_video(tmp_path / "by command.mp4"))


def test_the_timeline_marks_cuts_and_a_part_snaps_to_them(page, app, tmp_path):
    frames = [frame for seed, count in enumerate((7, 10, 7)) for frame in pan(count, seed, (160, 90), grain=3)]
    app.add(write_video(tmp_path / "in.mp4", frames))
    page.shows("#cut-status", "2 cuts")
    assert [mark.get_attribute("title")[-7:] for mark in page.all("#cuts i")] == ["0:00.58", "0:01.41"]
    assert len(page.all("#filmstrip img")) == 10
    near_the_cut = round(page["#track"].size["width"] * 7 / 24) + 4
    ActionChains(page.browser).drag_and_drop_by_offset(page["#part-start"], near_the_cut, 0).perform()
    page["#part-end"].send_keys(Keys.PAGE_UP)
    page.shows("#outcome", "· 20 frames")
    page.press("Start")
    page[".job.done"]
    made = read_video(tmp_path / "in.2x.mp4").astype(int)
    assert (nearest(made[0], frames), nearest(made[-1], frames)) == (7, 16)


def test_the_preview_shows_the_chosen_moment_of_the_result_in_step_with_the_original(page, app, tmp_path):
    source = write_video(tmp_path / "in.mp4", pan(48))
    assert main([str(source), "-o", str(tmp_path / "out.mp4"), "--factor", "2"]) == 0
    originals, results = read_video(source), read_video(tmp_path / "out.mp4")
    app.add(source)
    page.shows("#outcome", "12 → 24")
    page.press("Pause")
    ActionChains(page.browser).move_to_element_with_offset(page["#track"], 4, 0).click().perform()
    page.shows("#status", "2.000 s")
    page.wait_for_preview()
    page["#layout option[value=beside]"].click()
    for index in range(48, 52):
        left, right = np.split(on_screen(page), 2, axis=1)
        assert (nearest(left, originals), nearest(right, results)) == (index // 2, index)
        page["#forward"].click()
    page["#layout option[value=wipe]"].click()
    page["#back"].click()
    page["#wipe"].send_keys(Keys.END)
    assert nearest(on_screen(page), results) == 50
    page["#wipe"].send_keys(Keys.HOME, "+")
    enlarged = [frame[16:48, 24:72].repeat(2, 0).repeat(2, 1) for frame in results]
    assert np.abs(on_screen(page) - enlarged[51]).mean() < 12 < np.abs(on_screen(page) - results[51]).mean()


def test_the_wipe_starts_where_the_picture_moves(page, app, tmp_path):
    frames = pan(6)
    for frame in frames[1:]:
        frame[:, :48] = frames[0][:, :48]
    app.add(write_video(tmp_path / "in.mp4", frames))
    page.wait_for_preview()
    assert float(page["#wipe"].get_property("value")) == pytest.approx(75, abs=8)


def test_a_loop_is_previewed_across_its_seam(page, app, tmp_path):
    frames = pan(20)
    frames += frames[-2:0:-1]
    app.add(write_video(tmp_path / "in.mp4", frames))
    page.press("Pause")
    page.press("Loop")
    page.shows("#status", "2.667 s")
    page.wait_for_preview()
    page["#wipe"].send_keys(Keys.HOME)
    page["#position"].send_keys(Keys.RIGHT * 12)
    assert nearest(on_screen(page), frames) == 0


def test_the_keyboard_alone_gets_a_job_done_and_every_control_has_a_name(page, app, tmp_path):
    def tab_to(selector, *keys):
        for _ in range(60):
            if page.run("return document.activeElement.matches(arguments[0])", selector):
                return ActionChains(page.browser).send_keys(*keys).perform()
            ActionChains(page.browser).send_keys(Keys.TAB).perform()
        pytest.fail(f"Tab does not reach {selector}")

    def nameless():
        nodes = page.browser.execute_cdp_cmd("Accessibility.getFullAXTree", {})["nodes"]
        roles = {
            "button",
            "link",
            "slider",
            "textbox",
            "combobox",
            "radio",
            "checkbox",
            "progressbar",
            "image",
            "dialog",
        }
        controls = [node for node in nodes if not node["ignored"] and node["role"]["value"] in roles]
        assert controls
        return [node["role"]["value"] for node in controls if not node["name"]["value"].strip()]

    tab_to("#choose", Keys.ENTER)
    page["#places button"]
    assert nameless() == []
    page.type("#folder-path", str(write_video(tmp_path / "in.mp4")))
    page.wait_for_preview()
    tab_to("#part-end", Keys.LEFT * 6)
    tab_to("#purposes input", Keys.RIGHT)
    page.shows("#outcome", "0.5 s → 1 s")
    tab_to("summary", Keys.ENTER)
    assert nameless() == []
    ActionChains(page.browser).send_keys(Keys.ENTER).perform()
    tab_to("#start", Keys.ENTER)
    page[".job.done"]
    assert nameless() == []
    assert len(read_video(tmp_path / "in.slow2.mp4")) == 12


def test_it_follows_the_theme_and_fits_a_narrow_window(page, app, tmp_path):
    def emulate(name, **settings):
        page.browser.execute_cdp_cmd(f"Emulation.{name}", settings)

    app.enqueue(write_video(tmp_path / f"{'long' * 40}.mp4"), write_video(tmp_path / "b.mp4"))
    page.wait_for_preview()
    page.press("More options")
    try:
        brightness = []
        for scheme in ("light", "dark"):
            emulate("setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
            brightness.append(int(page["body"].value_of_css_property("background-color")[5:].split(",")[0]))
        assert brightness[0] > 200 > 50 > brightness[1]
        emulate("setDeviceMetricsOverride", width=375, height=700, deviceScaleFactor=1, mobile=False)
        for view in ("Clips", "Queue"):
            page.press(view, "#top")
            page.shows("[aria-current=page]", view)
            assert page.run("return document.documentElement.scrollWidth - document.documentElement.clientWidth") == 0
    finally:
        emulate("setEmulatedMedia", features=[])
        emulate("clearDeviceMetricsOverride")


def test_an_idle_card_is_named_with_its_cure(own_app, blank_browser):
    own_app.add_program("nvidia-smi", "echo 'NVIDIA GeForce RTX 4070, 8.9, 470.10'")
    own_app.environment["CUDA_VISIBLE_DEVICES"] = "99"  # So that torch sees no card on any machine.
    page = Page(blank_browser, own_app.start()).open()
    page.shows("#banner-card", "RTX 4070")
    assert "update the driver" in page.text("#banner-card")
    assert page.text("#banner-card pre").endswith("torch --index-url https://download.pytorch.org/whl/cu130")
    page.shows("#device", "Running on")
