"""The cases of `full` and `speed_stats`. They need only the standard library and the given `torch`."""
