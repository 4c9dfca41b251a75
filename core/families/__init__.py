"""One folder for each family of models. `Family` says what goes into it."""
