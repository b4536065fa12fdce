"""Which rows are suspect, and why."""
