"""Measures two builds against each other, in pairs of fresh processes that take turns on one device.

Each build is an arm of the experiment. This package is the driver, and `worker/` is the process that it runs.
"""
