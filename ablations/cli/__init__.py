"""The command line's grammar. Each command imports what it needs, so that --help is quick."""

import argparse
import os
import re
import sys
from importlib.metadata import version
from typing import Any, NoReturn

from ...core.errors import DISK_FULL, InputError
from ...core.models.family import default_model, describe_setting, first_owner, owners
from . import commands

Flags = dict[str, Any]  # each flag, and the options of its add_argument

OUT: Flags = {"--out": {"metavar": "DIR", "help": "the study (CONDLAB_OUT; studies/<dataset>)"}}
DATA: Flags = {"--data-dir": {"metavar": "DIR", "help": "built-in data (CONDLAB_DATA; your cache)"}}
FULL: Flags = {
    "--full": {"action": "store_true", "help": "also measure nll and cas, which are slow"}
}
WORKERS: Flags = {"--workers": {"type": int, "metavar": "N", "help": "processes (one a core)"}}
TRUST: Flags = {
    "--trust-code": {"action": "store_true", "help": "execute conditioning code stored with runs"}
}
SET: Flags = {
    "--set": {"action": "append", "default": [], "metavar": "KEY=VALUE", "help": "pin a setting"}
}
TRAINING: Flags = (
    OUT
    | DATA
    | FULL
    | {
        "--device": {
            "choices": ("auto", "cpu", "cuda", "mps"),
            "default": "auto",
            "type": str.lower,
            "help": "auto is cuda if there is one, else cpu",
        },
        "--wandb": {
            "choices": ("offline", "online", "disabled"),
            "type": str.lower,
            "help": "default: WANDB_MODE, else offline (online under wandb agent)",
        },
    }
)


def _setting_flags() -> Flags:
    flags: Flags = {}
    for name, field in ((name, first_owner(name).model_fields[name]) for name in owners()):
        default, where, meaning = describe_setting(name)
        flag: dict[str, Any] = {
            "metavar": "X",
            "help": f"{meaning} ({where}; {default})",
        }
        if field.annotation is bool:
            flag |= {"nargs": "?", "const": "true", "metavar": "true|false"}
        elif isinstance(field.default, tuple):
            flag |= {"nargs": "+", "metavar": "N"}
        flags["--" + name.replace("_", "-")] = flag
    return flags


def _grammar() -> dict[str, tuple[str, Flags]]:
    study: Flags = {"study": {"metavar": "DIR"}}
    return {
        "sweep": (
            "train, measure and report a study; run it again to finish what is missing",
            {
                "sources": {
                    "nargs": "+",
                    "metavar": "FILE_OR_NAME",
                    "help": "a built-in name, or a file",
                }
            }
            | SET
            | WORKERS
            | {
                "--dry-run": {"action": "store_true", "help": "list what would be trained"},
                "--trials": {"type": int, "metavar": "N", "help": "in place of run_cap"},
                "--shard": {"metavar": "I/N", "help": "the I-th of N parts of a grid, from 1"},
                "--storage": {"metavar": "URL", "help": "share the sweep through postgresql://…"},
            }
            | TRAINING,
        ),
        "train": ("train one run and write its report", _setting_flags() | TRAINING),
        "trial": ("one trial, as wandb agent calls it", {"json": {"metavar": "JSON"}} | TRAINING),
        "analyze": ("measure stored weights again", study | DATA | FULL | WORKERS | TRUST),
        "report": (
            "draw the report again",
            study
            | {
                "--baseline": SET["--set"] | {"help": "compare against this level of a factor"},
                "--margin": SET["--set"] | {"metavar": "METRIC=X", "help": "what counts as equal"},
            },
        ),
        "claims": (
            "test what tutorials claim",
            {
                "ids": {"nargs": "*", "metavar": "ID", "help": "default: all"},
                "--quick": {"action": "store_true", "help": "3 seeds of 10 epochs, not 5 of 50"},
                "--dataset": {"metavar": "X", "help": "a built-in name or a path (mnist)"},
            }
            | SET
            | WORKERS
            | TRAINING,
        ),
        "generate": (
            "write samples as a PNG, or with their labels as an .npz",
            {
                "run": {"metavar": "RUN", "help": "a run's folder or id"},
                "--label": {
                    "action": "append",
                    "default": [],
                    "help": "a class, or ATTRIBUTE=CLASS for each of several",
                },
                "--count": {"type": int, "default": 16, "metavar": "N", "help": "images (16)"},
                "--seed": {"type": int, "default": 0, "metavar": "N", "help": "of z (0)"},
                "--out": {
                    "metavar": "PATH",
                    "help": "the .png or .npz to write, or the study that has the id",
                },
            }
            | TRUST,
        ),
        "status": ("show a study's progress, and why runs failed", study),
        "pull": (
            "fetch a W&B sweep's runs",
            {"path": {"metavar": "ENTITY/PROJECT/SWEEP"}} | OUT | DATA | WORKERS,
        ),
        "init": (
            "write a built-in sweep out as a file to edit",
            {"name": {"nargs": "?", "default": default_model(), "metavar": "NAME"}},
        ),
    }


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(re.sub(r"://\S+", "://…", message))  # a mistyped --storage has a password


def main(argv: list[str] | None = None) -> int:
    parser = _Parser(prog="condlab", description="Ablation studies for conditional VAEs and GANs.")
    parser.add_argument("--version", action="version", version=version("condlab"))
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (about, flags) in _grammar().items():
        command = subparsers.add_parser(name, help=about, description=about, allow_abbrev=False)
        for flag, options in flags.items():
            command.add_argument(flag, **options)
    words = sys.argv[1:] if argv is None else argv
    # --kl_weight, as W&B's own command lines write it, is --kl-weight.
    words = [re.sub(r"^--[\w-]+", lambda m: m[0].replace("_", "-"), word) for word in words]
    arguments = vars(parser.parse_args(words))
    try:
        status: int = getattr(commands, arguments.pop("command"))(**arguments)
        sys.stdout.flush()
        return status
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
