"""An incident's whole life: opened by signals, announced, bisected, followed up, and ended."""
