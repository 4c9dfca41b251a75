"""From many runs to effects and a ranking."""
