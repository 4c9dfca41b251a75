"""A study's answers as one typed record. Reports word it, and test nothing themselves."""
