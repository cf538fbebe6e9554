"""The searches for a mode, a file each."""
