"""Finitely many fitted members: the model of the votes."""
