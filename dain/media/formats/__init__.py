"""The bytes of file formats, for what FFmpeg cannot read or write."""
