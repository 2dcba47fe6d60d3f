"""Prepares a line of ASS for FFmpeg's WebVTT and mov_text encoders, which pass on whatever they do not know."""

import re

FIELDS_BEFORE_THE_TEXT = 8

# FFmpeg's decoders write a literal { as \{{}, and put a word joiner after a literal backslash.
_TOKEN = re.compile(rb"\\\{\{\}|\\[{}h]|\{[^{}]*\}|.", re.DOTALL)
_ESCAPES = {rb"\{{}": b"{", rb"\{": b"{", rb"\}": b"}", rb"\h": "\N{NO-BREAK SPACE}".encode()}
_WEBVTT_ESCAPES = {b"&": b"&amp;", b"<": b"&lt;", b">": b"&gt;"}
_DRAWING_SCALE = re.compile(rb"\\p(\d+)")


def for_text_encoder(line: bytes, encoder: str, has_comments: bool) -> bytes:
    """Resolves escapes, and leaves out vector drawings. Only real ASS `has_comments`, which are texts in braces."""
    *fields, text = line.split(b",", FIELDS_BEFORE_THE_TEXT)
    escapes = _ESCAPES | (_WEBVTT_ESCAPES if encoder == "webvtt" else {})
    kept, is_drawing = [], False
    for token in _TOKEN.findall(text):
        is_block = token.startswith(b"{") and len(token) > 1
        if is_block and token.startswith(b"{\\"):
            kept.append(token)
            for scale in _DRAWING_SCALE.findall(token):
                is_drawing = bool(scale.strip(b"0"))
        elif is_block and not has_comments:
            kept += (escapes.get(bytes([byte]), bytes([byte])) for byte in token)
        elif not is_block and not is_drawing:
            kept.append(escapes.get(token, token))
    return b",".join([*fields, b"".join(kept)])
