"""Sparse priors, under which the weights are Normal given a local scale for each."""
