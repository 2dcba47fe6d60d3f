"""Every kind of scene, by name."""

from collections.abc import Callable

from ..scene import Scene, Stage
from . import camera, light, objects, patterns, text

KINDS: dict[str, Callable[[Stage], Scene]] = {
    "whip-pan": camera.whip_pan,
    "shake": camera.shake,
    "game-turn": camera.game_turn,
    "zoom": camera.zoom,
    "bands": camera.sliding_bands,
    "stairs": patterns.stairs,
    "tiles": patterns.tiles,
    "fence": patterns.fence,
    "line-art": patterns.line_art,
    "ball": objects.ball,
    "particles": objects.particles,
    "pole": objects.pole,
    "square": objects.square,
    "scroll": text.scroll,
    "credits": text.credits,
    "caption": text.caption,
    "subtitle": text.subtitle,
    "flash": light.flash,
    "strobe": light.strobe,
    "fade": light.fade,
}
