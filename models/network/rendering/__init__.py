"""From a pair's motion to the frame at time t."""
