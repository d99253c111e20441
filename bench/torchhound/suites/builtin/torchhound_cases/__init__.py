"""The cases of the suite `full`. They use only the standard library and the `torch` that they are given."""
