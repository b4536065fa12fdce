"""The fit of a curve: its start, its chart, its anchor and its warnings."""
