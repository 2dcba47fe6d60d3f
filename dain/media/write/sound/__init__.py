"""Sound tracks, copied or encoded again."""
