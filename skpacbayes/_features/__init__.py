"""``features="auto"`` and ``"flexible"``: from a table as it comes to the columns of a model."""
