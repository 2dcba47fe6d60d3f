"""When each output frame is shown, and where it comes from. Nothing here knows of containers or devices."""
