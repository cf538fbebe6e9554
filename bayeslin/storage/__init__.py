"""The saved file: what its keys mean in each format, and how it is written and read."""
