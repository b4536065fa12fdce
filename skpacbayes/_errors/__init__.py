"""What is wrong in a table: its cells, its responses, and the report of both."""
