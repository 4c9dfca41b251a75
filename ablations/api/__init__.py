"""The functions that `condlab.ablations` offers."""
