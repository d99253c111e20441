"""Reports of results. Each is a `Document`, which `text` and `markdown` render, and also has a JSON form."""
