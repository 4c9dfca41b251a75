"""The sections below the first screen, one a file."""
