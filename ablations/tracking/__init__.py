"""W&B: the logger, the agent's trial, and `pull`."""
