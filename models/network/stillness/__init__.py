"""What does not move is copied: unchanged patches, captions and thin lines."""
