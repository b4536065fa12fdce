"""A function of the user's, with a few parameters."""
