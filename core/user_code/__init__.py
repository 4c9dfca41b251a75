"""A user's Python: recorded as text, and run from that text."""
