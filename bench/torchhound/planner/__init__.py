"""Chooses a bisection's next step from the evidence so far, as pure functions of data."""
