"""Which trial comes next, on one machine or on many."""
