"""One file for each form in which images come. Each gives a `Labelled`."""
