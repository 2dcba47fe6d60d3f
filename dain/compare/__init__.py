"""One self-contained web page that plays a few seconds of a clip beside its result."""
