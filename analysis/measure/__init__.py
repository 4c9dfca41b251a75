"""From one model to its measurements and findings."""
