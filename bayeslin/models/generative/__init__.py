"""The Gaussian generative classifier."""
