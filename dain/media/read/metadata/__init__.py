"""Reads what a source says about itself: side data, chapters, languages and closed captions."""
