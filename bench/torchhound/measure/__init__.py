"""Experiments: pairs of fresh processes that take turns on one device."""
