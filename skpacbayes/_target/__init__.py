"""Data, loss, risk and prior, joined into one fast function of a batch of parameters."""
