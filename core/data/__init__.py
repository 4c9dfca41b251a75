"""From a name, a path or arrays to labelled 8-bit images. Nothing here imports torch."""
