"""Verdicts, scores and change points, as pure functions of data."""
