"""Group effects: a target whose weights vary by level, and the methods that use that structure."""
