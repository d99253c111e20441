"""From a signal to the commit that caused it."""
