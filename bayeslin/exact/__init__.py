"""Posteriors that need no sampler: Gaussian regression, and the Normal-Wishart."""
