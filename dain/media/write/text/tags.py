"""Which of the source's tags go into the output, and under which names."""

import re

from av.container import OutputContainer

from dain.media.containers import GIF, MOV, MXF, Container
from dain.media.ffmpeg import is_cover
from dain.notices import Notices

# Tags that describe the old file's bytes, and would be false of the new one's. The last three are written anew.
_STALE_TAG = re.compile(
    r"(duration|bps|number_of_(frames|bytes)|_statistics_.*)(-\w+)?"
    r"|encoder|encoder_options|vendor_id|alpha_mode|major_brand|minor_version|compatible_brands"
    r"|timecode|reel_name|stereo_mode",
    re.IGNORECASE,
)
_STALE_IN_MXF = re.compile(
    r"(.*_)?(uid|umid|ul)|company_name|product_.*|toolkit_version_num|application_platform|modification_date"
)
_MP4_TAGS = {
    *("title", "artist", "album_artist", "composer", "album", "date", "comment", "genre", "copyright", "grouping"),
    *("lyrics", "description", "synopsis", "show", "episode_id", "network", "keywords", "creation_time", "track"),
    *("disc", "season_number", "episode_sort", "media_type", "hd_video", "location", "location-eng"),
}
_MOV_TAGS = {"title", "artist", "album", "date", "comment", "genre", "copyright", "creation_time", "make", "model"}
_MXF_TAGS = {"material_package_name", "file_package_name", "creation_time"}
_MXF_COMMENT = "comment_"


def still_valid_tags(tags: dict[str, str], is_mxf: bool) -> dict[str, str]:
    """The tags that are still true of the output. `is_mxf` says whether they come from an MXF."""
    tags = {key: value for key, value in tags.items() if not (is_mxf and _STALE_IN_MXF.fullmatch(key))}
    return {key: value for key, value in tags.items() if not _STALE_TAG.fullmatch(key)}


def add_file_tags(tags: dict[str, str], output: OutputContainer, container: Container, notices: Notices) -> None:
    if container == MXF:
        output.metadata.update({_mxf_name(key, tags): value for key, value in tags.items()})
        return
    output.metadata.update(tags)
    known = _MOV_TAGS if container == MOV else _MP4_TAGS if container.is_mp4 else {"creation_time"}
    known = known | {"comment"} if container == GIF else known
    others = [] if container.is_matroska else [key for key in output.metadata if key.lower() not in known]
    has_cover = any(is_cover(stream) for stream in output.streams)
    if others and container.is_mp4 and not has_cover:
        output.container_options["movflags"] += "+use_metadata_tags"  # That form has no place for a cover.
    elif others:
        holder = container.label + " beside a cover picture" * container.is_mp4
        notices.add(f"dropped the tags {', '.join(others)}, which cannot go into {holder}")


def _mxf_name(key: str, tags: dict[str, str]) -> str:
    """A title is the clip's name. What MXF has no field for becomes a comment, which editors show as a column."""
    if key.lower() == "title" and "material_package_name" not in map(str.lower, tags):
        return "material_package_name"
    return key if key.lower() in _MXF_TAGS or key.lower().startswith(_MXF_COMMENT) else _MXF_COMMENT + key
