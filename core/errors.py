"""The errors that users are meant to see."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause."""


class CodeFailed(InputError):
    """A user's script has ended with an error, which the end of its output shows."""

    def __init__(self, message: str, output: str) -> None:
        super().__init__(message)
        self.output = output


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence with the likely fix for a word that is not among the known ones."""
    names = list(known)
    close = get_close_matches(word, names, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(names[:40])}."
