"""Reads what releases 0.1 and 0.2 stored in a job folder into today's form. No other module knows those formats.

Their job.json, versions 1 and 2, holds some options only by their effect: a frame rate, a part and an encoder. Such
options count as unchanged unless today's command could not have had that effect. Where that is too generous, the
output is still right, because every segment is then checked against today's plan.
"""

import contextlib
import hashlib
import json
import re
from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from dain.errors import InputError
from dain.jobs.planning.identity import Plan, Request, describe_request, differences, options_of_topic
from dain.jobs.planning.plan import Job
from dain.jobs.planning.signing import stored_options
from dain.media.ffmpeg import file_url
from dain.media.naming import NumberedName
from dain.media.read.opening import demux, main_video, open_file
from dain.media.read.video.frame_times import header_to_hash, lacks_display_times, stated_step
from dain.media.read.video.scan import scan_file
from dain.media.source import Source

from .disk import stamp
from .record import RECORD_NAME, Record, parse_fraction

# What reading a record raises if it is not what it should be.
DAMAGED_RECORD = (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError, ZeroDivisionError)

_OLD_VERSIONS = (1, 2)
# Version 1 has only a hash of the model, and so has version 2 if the job was rendered in one piece.
_SHIPPED_EARLIER = {
    "Network c9408158cae7bacc311d4bca95f1d65888163849f58d546083627847472f2354": "fast",
    "Splat df4cf3c3309f1e5ad785b03ffb355054fc77f82f7f7890faf95848989ec238f2": "splat",
    "Network 63f8ced3c508daf12222031bda2d2c463e1525df94712f1a28687c50578e1abb": "fast",
    "Splat 9501de5a71beecc4939347c6ae0aa7bc2b683ab7462ed59cfd16bfc3426c253e": "splat",
    "Network 48e688e8eb3fd09777dc3e9fa3723ff3d584af41ef29df114eccf41e88a9d6c7": "fine",
    "Network cf260773a2e507e5530c1b25f3e744bd6caa946bc6c2924123b1acd8dd9f4e12": "fast",
    "Splat b392ef26cbeb8a5fdbc056872be51fad5e2e37994725abe9a49759a05897edec": "splat",
    "Network af73d51798295464f8d806c17d6e74f1a5b3a8f07898f508bc9881a67b9f5846": "fine",
    "Network dd2e5e38c11a7eb53c77e8dd50f21052adbc7eac62340fcc4cbd052253dc7e03": "fast",
    "Network d3e5aa830287c28ea332c2e317735b2201a903242b68d4e96d4fc0637d93a59d": "fine",
    "Splat 73e4241afdc0a2a6f1ca327e7a3a25c75d5bed323405959bb08c8526e1928c63": "splat",
    "Network bc70593c675a052fd32dbb15361de695c63ae93b75ed946ef05c11656c2d6664": "fast",
    "Network 25992a54c3f76b9df713e583dc863b0ddfc890a42926a01e097ddb394b082131": "fine",
    "Splat 458444dba2bf5cfecf3f8e4e7b281938115ade4756f4cdec9eef41aea231f9b5": "splat",
}
_PLAIN_OPTIONS = ("curves", "scale", "loop", "shutter", "fields", "cut sensitivity", "still mask")
_PICTURE = re.compile(r"width=(\d+), height=(\d+),.* matrix=(\d+), range=(\d+), primaries=(\d+), transfer=(\d+)")
_RAMP_POINT = re.compile(r"Fraction\((\d+), (\d+)\), Fraction\((\d+), (\d+)\)")
# The key in release 0.2's finished.json is a hash of these settings, in this order.
_SETTINGS_OF_RELEASE_0_2 = (
    "factor fps slow ramp loop shutter fields cuts cut_sensitivity still_mask dedup curves scale precision start end "
    "start_frame end_frame input_fps codec crf lossless encoder_options pipe_format hardware_codecs allow_damage "
    "overwrite segment_seconds"
)
_UNKNOWN = "unknown"  # Stands for an earlier value, and differs from any real one.
_MAX_SECONDS_DROPPED_AT_THE_START = 1


def migrate(stored: Mapping[str, Any], job: Job) -> Record:
    """A record of any known version. `job` is what today's command asks for."""
    if stored["version"] not in _OLD_VERSIONS:  # A later version that changes the form needs a step here.
        return Record.from_json(stored)
    old, starts = stored["job"], list(map(parse_fraction, stored["segment_starts"]))
    plan, digest = _plan(old), old["input"].split()[0]
    is_retimed = digest != job.source.identity and digest == _digest_of_stated_times(job.source)
    if is_retimed:  # The same file, read as other frames. No segment can stay.
        plan["header"] = _UNKNOWN
    request, job_id = _request(old, plan, job, is_retimed), hashlib.sha256(ascii((old, starts)).encode()).hexdigest()
    return Record.from_json(
        {**stored, "id": job_id, "release": None, "request": request, "plan": plan, "inherited": []}
    )


def old_finished_key(folder: Path, job: Job, model: str, names: NumberedName | None) -> str | None:
    """The key that release 0.2 gave the finished output in this folder, if it made that with today's command."""
    with contextlib.suppress(*DAMAGED_RECORD):
        stored = json.loads((folder / RECORD_NAME).read_text(encoding="utf-8"))
        if stored["version"] not in _OLD_VERSIONS:
            return None
        if "model" in differences(migrate(stored, job).request, describe_request(job, model)):
            return None
        values = {name: ascii(getattr(job.settings, name)) for name in _SETTINGS_OF_RELEASE_0_2.split()}
        values |= {"overwrite": "False", "still_mask": stored_options(job.settings).get("still_mask", "None")}
        settings = ", ".join(f"{name}={value}" for name, value in values.items())
        pattern = names and f"NumberedName(prefix={names.prefix!a}, digits={names.digits}, suffix={names.suffix!a})"
        description = {key: text for key, text in stored["job"].items() if key != "shipped model"}
        facts = f"({description!a}, Settings({settings}), {pattern}, {list(map(stamp, job.source.files))})"
        return hashlib.sha256(facts.encode()).hexdigest()
    return None


def _plan(old: Mapping[str, str]) -> Plan:
    width, height, *colour = map(int, _PICTURE.findall(old["input"])[0])
    codec, pixel_format, *options, header = old["encoder"].split(" ")
    rate, _, parts = old["frame rate"].split()
    return {
        "timeline": f"{old['part']} {rate} {parts.removeprefix('parts=')}",
        "size": [width, height],
        "colour": colour,
        "codec": codec,
        "pixel_format": pixel_format,
        "encoder_options": dict(option.split("=", 1) for option in options if "=" in option),
        "header": header,
    }


def _request(old: Mapping[str, str], plan: Plan, job: Job, is_retimed: bool) -> Request:
    options = {name.replace(" ", "_"): old[name] for name in _PLAIN_OPTIONS if name in old}
    options |= {name: old[name] for name, default in (("cuts", "True"), ("dedup", "False")) if old[name] != default}
    if "ramp" in old:
        points = (map(int, point) for point in _RAMP_POINT.findall(old["ramp"]))
        options["ramp"] = ",".join(f"{Fraction(a, b)}={Fraction(c, d)}" for a, b, c, d in points)
    asked = stored_options(job.settings)
    unchanged = {
        "frame rate": _could_give_rate(job, old),
        "part": is_retimed or _could_give_part(job, old),
        "encoder": _could_give_encoder(job, plan),
    }
    for topic, is_unchanged in unchanged.items():
        names = options_of_topic(topic)
        options |= {name: asked[name] for name in names if name in asked} if is_unchanged else {names[0]: _UNKNOWN}
    return {
        "input": job.source.identity if is_retimed else old["input"].split()[0],
        "model": old["model"],
        "shipped_model": old.get("shipped model", _SHIPPED_EARLIER.get(old["model"], "")),
        "options": options,
    }


def _could_give_rate(job: Job, old: Mapping[str, str]) -> bool:
    source, timeline = job.source, job.timeline
    rate, slow, parts = (word.rpartition("=")[2] for word in old["frame rate"].split())
    if slow != str(timeline.time_map.slow):
        return False
    if timeline.parts and not job.encoding.container.is_animation:
        return parts == str(timeline.parts)
    # A factor multiplies the source's rate, which an old release may have misread if it varies or has another length.
    is_certain = job.settings.fps or (source.clock.constant and old["part"].endswith(f" {source.first} {source.end}"))
    return rate == str(timeline.rate) or not is_certain


def _could_give_part(job: Job, old: Mapping[str, str]) -> bool:
    source, settings = job.source, job.settings
    if source.end is None:
        return False
    _, first, end = map(parse_fraction, old["part"].split())

    def is_same_cut(then: Fraction, now: Fraction) -> bool:
        if abs(then - now) <= 1 / source.clock.moving_rate:
            return True
        with contextlib.suppress(InputError):  # Release 0.1 moved a cut on to the next frame, however far that was.
            scan = scan_file(source.files[0])
            return len(source.files) == 1 and then == scan.time(scan.index(now))
        return False

    if (settings.end or settings.end_frame) and not is_same_cut(end, source.end):
        return False
    if settings.start or settings.start_frame:
        return is_same_cut(first, source.first)
    return first - source.first <= _MAX_SECONDS_DROPPED_AT_THE_START


def _could_give_encoder(job: Job, plan: Plan) -> bool:
    settings, encoding = job.settings, job.encoding
    is_master = job.source.master_format and "crf" not in encoding.options  # Those were lossy by default.
    if plan["codec"] != encoding.codec or (is_master and not (settings.codec or settings.lossless)):
        # The default may have been another, unless the command names one.
        return not settings.codec and not settings.lossless
    return all(
        plan["encoder_options"].get(key) == encoding.options.get(key) for key in ("crf", *settings.encoder_options)
    )


def _digest_of_stated_times(source: Source) -> str | None:
    """A video's identity with each packet at the time that it states. Later releases mend some of those times."""
    if len(source.files) != 1:
        return None
    path, codec = source.files[0], source.codec_name
    with (
        contextlib.suppress(InputError, av.FFmpegError),
        # open_file would mend an animation's delays.
        av.open(file_url(path), "r", codec) if codec in ("gif", "apng") else open_file(path) as container,
    ):
        video = main_video(container, path)
        digest = hashlib.sha256(header_to_hash(container, video))
        step, by_decoding, latest = stated_step(video), lacks_display_times(container, video), None
        with contextlib.suppress(av.FFmpegError):
            for packet in (packet for packet in demux(container, video) if packet.size):
                tick = packet.dts if by_decoding else packet.pts
                if tick is None:
                    tick = 0 if latest is None else latest + step
                digest.update(f"{tick} {packet.size} ".encode() + bytes(packet))
                if not packet.is_discard:
                    latest = tick if latest is None else max(latest, tick)
        return digest.hexdigest()
    return None
