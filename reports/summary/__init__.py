"""The first screen: what matters, what to use, and where it breaks."""
