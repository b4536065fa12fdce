"""Linear models: scaling, tiles, Gram matrices and Gaussian fits."""
