"""The log posterior of a generalised linear model, on plain arrays. docs/core.md is the map."""
