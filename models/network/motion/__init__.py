"""The encoder, and the flow and depth of a pair."""
