"""The split, the anchor, the evidence of a fit, and the certificates made from it."""
