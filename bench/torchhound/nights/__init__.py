"""One night's work: plan it, judge it, and follow its incidents."""
