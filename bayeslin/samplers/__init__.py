"""The samplers, a file each, and their diagnostics."""
