"""Frames, sound and subtitles to a file, a pipe or a folder of images."""
