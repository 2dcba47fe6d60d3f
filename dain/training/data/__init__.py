"""Footage for training and scoring: finding it, reading it and splitting it. It needs no PyAV."""
