"""Picture formats, containers and file names. `picture` and `naming` do not import PyAV."""
