"""Between a video's planes and the RGB that the network sees."""
