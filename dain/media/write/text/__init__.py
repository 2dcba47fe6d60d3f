"""Subtitles, tags and timecode."""
