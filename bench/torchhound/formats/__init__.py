"""Reads and writes the files of other tools, such as TorchBench and pytest-benchmark."""
