"""The models: each turns parameters and rows into scores."""
