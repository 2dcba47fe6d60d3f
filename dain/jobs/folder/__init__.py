"""The folder beside an output that holds an unfinished job, and the move from there to its final name."""
