"""Checks of an installation. Each finding gives a fact and, unless all is well, the next step."""
