"""Files, pipes and image sequences to frames with exact times."""
