"""The training loop, and the ways to repeat its step quickly."""
