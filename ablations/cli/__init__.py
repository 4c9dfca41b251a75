"""The `condlab` command: from words to a call, and from errors to messages and exit statuses."""

import io
import os
import re
import sys
from itertools import takewhile

import typer

from ...core.errors import DISK_FULL, InputError
from ...core.process import collect_seldom
from . import commands, reading  # noqa: F401 - their commands join the app
from .app import app
from .flags import show_settings


def _one_word_each(rest: list[str]) -> list[str]:
    """Takes `--hidden 64 64` and a bare `--batch-norm`, which typer does not."""
    from ...core.models.family import OTHER_NAMES, defaults, owners, setting_name

    tidy = []
    while rest:
        tidy.append(rest.pop(0))
        name = tidy[-1].removeprefix("--").replace("-", "_")
        if tidy[-1].startswith("--") and name in (*owners(), *OTHER_NAMES):
            usual = defaults(owners()[setting_name(name)][0])[name]
            if isinstance(usual, bool | list):
                values = list(takewhile(lambda word: not word.startswith("--"), rest))
                tidy[-1] += "=" + (",".join(values) or ("true" if isinstance(usual, bool) else ""))
                del rest[: len(values)]
    return tidy


def _as_pins(words: list[str]) -> list[str]:
    """The flags of a user's model are not known yet, so `--beta 2` becomes `--set beta=2`."""
    own = ("--out", "--data-dir", "--device", "--wandb", "--full", "--set", "--help")
    tidy = []
    while words:
        flag, equals, value = words[0].partition("=")
        tidy.append(words.pop(0))
        if flag.startswith("--") and flag not in own:
            values = [value] if equals else list(takewhile(lambda w: not w.startswith("--"), words))
            del words[: len(values) * (not equals)]
            tidy[-1] = f"--set={flag[2:]}={','.join(values) or 'true'}"
    return tidy


def main(argv: list[str] | None = None) -> int:
    collect_seldom()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows lacks most letters
        sys.stdout.reconfigure(errors="backslashreplace")
    # --kl_weight, as W&B's own command lines write it, is --kl-weight.
    given = sys.argv[1:] if argv is None else argv
    words = [re.sub(r"^--[\w-]+", lambda m: m[0].replace("_", "-"), word) for word in given]
    training = words[:1] == ["train"]
    show_settings(commands.train, wanted=training)
    try:
        if training:
            theirs = re.search(r"(--model[=\0]|\0model=)[^\0]+\.py:", "\0".join(words))
            words = _as_pins(words) if theirs else _one_word_each(words)
        command = typer.main.get_command(app)
        with command.make_context(
            "condlab", words or ["--help"], help_option_names=["-h", "--help"]
        ) as context:
            status: int = command.invoke(context)
        sys.stdout.flush()
        return status
    except typer.Exit as done:
        return done.exit_code
    except typer.TyperException as error:  # a mistyped --storage has a password
        return _fail(re.sub(r"://\S+", "://…", error.format_message()) + " See --help.", 2)
    except InputError as error:
        return _fail(str(error), 2)
    except BrokenPipeError:  # as into `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        if error.errno in DISK_FULL:
            return _fail(f"{error}. Finished runs are kept: make room and run this again.", 1)
        return _fail(str(error), 2)
    except KeyboardInterrupt:
        return _fail("interrupted. The same command goes on from here.", 130)


def _fail(message: str, status: int) -> int:
    print(f"condlab: {message}", file=sys.stderr)
    return status
