"""All that every certificate trusts, and nothing else. It knows no model."""
