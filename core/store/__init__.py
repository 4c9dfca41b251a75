"""The study folder and its records."""
