"""Finds the commit that caused a regression or a failure."""
