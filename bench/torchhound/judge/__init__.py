"""Verdicts, change points and incidents, as pure functions of data."""
