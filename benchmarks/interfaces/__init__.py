"""Times every interface and feature beside the parts that it cannot do without. See docs/pipeline-speed.md."""
