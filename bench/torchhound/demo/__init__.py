"""A history of real torch with one planted slowdown, for the pipeline to find."""
