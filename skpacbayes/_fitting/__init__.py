"""The one path of a fit, for every model and family."""
