"""What the pictures say: cuts, repeats and the cadence of fields. Nothing here knows of containers or devices."""
