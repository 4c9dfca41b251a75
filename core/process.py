"""What condlab changes in the processes that are its own."""

import gc


def collect_seldom() -> None:
    """Importing and drawing make many objects, and Python would go through them again and again."""
    gc.set_threshold(50_000)
