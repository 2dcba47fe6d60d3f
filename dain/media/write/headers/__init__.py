"""What FFmpeg leaves out of a container's header, added to the bytes that it wrote."""
