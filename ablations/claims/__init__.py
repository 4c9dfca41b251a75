"""What tutorials claim, the experiments that test it, and the verdicts."""
