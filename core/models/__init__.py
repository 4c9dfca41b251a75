"""What a family is, and the parts that its networks are made of."""
