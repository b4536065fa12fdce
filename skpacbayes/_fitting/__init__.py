"""The order of the steps of a fit, the choice of γ, and prediction from draws."""
