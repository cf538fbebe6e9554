"""Prior values, the data-scaled defaults, and blocks of weights."""
