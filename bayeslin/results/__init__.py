"""Fits, and what is computed from them: predictions, checks, comparisons and files."""
