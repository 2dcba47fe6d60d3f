"""Folders of images, and animated WebP and PNG."""
