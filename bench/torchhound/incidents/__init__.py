"""Opens incidents from a night's signals, then announces, bisects, follows up and ends them."""
