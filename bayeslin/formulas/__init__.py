"""A formula's text as terms, and its expressions computed on a table."""
