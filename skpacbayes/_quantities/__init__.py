"""What a certificate can be about, one quantity to a file."""
