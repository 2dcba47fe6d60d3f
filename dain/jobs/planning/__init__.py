"""All that is decided before the first frame: the inputs, the output's name, and the job's identity."""
