"""Issues for incidents, and comments on pull requests."""
