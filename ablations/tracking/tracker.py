"""Logs runs to W&B. Whatever W&B does, training goes on and the study stays whole."""

import os
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from ...analysis.compare.entries import Entry
from ...core.errors import DISK_FULL, InputError
from ...core.files import digest, publish
from ...core.process import WAKING, environment
from ...core.store.config import Config
from ...core.store.study import Study, Training
from ..execute.progress import say
from ..spec.plan import describe
from .outgoing import may_show_images, without_paths

if TYPE_CHECKING:
    import wandb

MODES = ("offline", "online", "disabled")
MOST_TAG, TRIES = 64, 3
# Nothing about the machine or the command line, which may hold a password.
QUIET: dict[str, Any] = {
    "silent": True,
    "console": "off",
    "disable_git": True,
    "disable_code": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
    "program": "condlab",
    "host": "condlab",
}
Result = TypeVar("Result")


def patience() -> float:
    return float(os.environ.get("CONDLAB_WANDB_TIMEOUT", 60))


def within(seconds: float, call: Callable[[], Result]) -> Result:
    """W&B retries a faulty server for minutes or days, so the call is left behind instead."""
    outcome: list[Any] = []

    def work() -> None:
        try:
            outcome.append((call(), None))
        except Exception as error:
            outcome.append((None, error))

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    deadline = time.monotonic() + seconds
    while thread.is_alive() and time.monotonic() < deadline:
        thread.join(WAKING)
    result, error = outcome[0] if outcome else (None, TimeoutError(f"no answer in {seconds:g} s"))
    if error:
        raise error
    return result  # type: ignore[return-value]


def is_wandbs(error: Exception) -> bool:
    """Or the machine's, which W&B would only meet again."""
    full = getattr(error, "errno", None) in DISK_FULL
    return (
        full
        or isinstance(error, TimeoutError | ConnectionError)
        or type(error).__module__.partition(".")[0]
        in (
            "wandb",
            "requests",
        )
    )


def cause_of(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200]


def persistently(call: Callable[[], Result], seconds: float) -> Result:
    """For a question to W&B. After a timeout, its client has already tried again by itself."""
    for pause in range(1, TRIES):
        try:
            return within(seconds, call)
        except Exception as error:
            if isinstance(error, TimeoutError) or not is_wandbs(error):
                raise
        time.sleep(pause)
    return within(seconds, call)


def wandb_variables(study: Study, mode: str) -> dict[str, str]:
    """No crash reports, and a folder for the files that wait to be uploaded.

    W&B is told that folder's path, so it is one that says nothing. But what waits for
    `wandb sync` has to stay with the study.
    """
    neutral = Path(tempfile.gettempdir(), f"condlab-{digest(str(Path.home()))}")
    waiting = neutral if mode == "online" else study.path / "wandb" / "data"
    wanted = {"WANDB_ERROR_REPORTING": "false", "WANDB_DATA_DIR": str(waiting)}
    return {name: os.environ.get(name, value) for name, value in wanted.items()}


class Tracker:
    def __init__(
        self, study: Study, mode: str | None, sweep: Mapping[str, Any], default: str = "offline"
    ) -> None:
        self.mode = mode or os.environ.get("WANDB_MODE", "").replace("dryrun", "offline") or default
        if self.mode not in MODES:
            raise InputError(f"the W&B mode is '{self.mode}'; choose from {', '.join(MODES)}")
        self.study = study
        self.place: dict[str, Any] = {
            "project": os.environ.get("WANDB_PROJECT") or str(sweep.get("project") or "condlab"),
            "entity": os.environ.get("WANDB_ENTITY") or sweep.get("entity"),
        }
        self.tags = [str(sweep["name"])] if sweep.get("name") else []
        self.objective = "val_quality"  # the one measurement that is also a curve
        self.on_stop: Callable[[], None] | None = None  # for a stop that W&B's server asks for
        self._mutex = threading.Lock()

    def __enter__(self) -> Self:
        self._offline = wandb_variables(self.study, "offline")
        self._environment = environment(wandb_variables(self.study, self.mode))
        self._environment.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._environment.__exit__(None, None, None)

    def get_ready(self) -> None:
        """Does now, while a worker trains, what the first logging would have to wait for."""
        if self.mode != "disabled":
            import_module("wandb")

    def for_scripts(self) -> dict[str, str]:
        """The variables that send a script's own `wandb.init` where this tracker logs."""
        given = self.place | {"mode": self.mode, "dir": self.study.path}
        own = {f"WANDB_{name.upper()}": str(value) for name, value in given.items() if value}
        return own | wandb_variables(self.study, self.mode)

    def previews_of(self, config: Config) -> Training | None:
        """Nobody has checked that the samples from the middle of a training are no copies."""
        return self.study.training(config) if may_show_images(config) else None

    def attempt(self, call: Callable[[], Result]) -> Result | None:
        """None if it failed. If W&B did, it steps down for good: online to offline, then off."""
        if self.mode == "disabled":
            return None
        try:
            return within(1.5 * patience(), call)
        except Exception as error:
            if not is_wandbs(error):
                say(
                    f"{traceback.format_exc()}A part of this run was not logged, through this "
                    "fault in condlab. The study has all of it."
                )
                return None
            online = self.mode == "online"
            self.mode = "offline" if online else "disabled"
            os.environ.update(self._offline)
            then = "logging offline, for `wandb sync`" if online else "going on without it"
            say(f"W&B failed ({cause_of(error)}); {then}.")
            return None

    def open(
        self,
        config: Config,
        varied: Collection[str],
        locked: Collection[str] = (),
        more: Mapping[str, Any] = {},
    ) -> "wandb.Run":
        from . import logged_content

        settings = without_paths(config.settings | dict(more))
        cell = {name: settings[name] for name in varied if name in settings and name != "seed"}
        group = digest(
            [
                {**config.settings, "seed": None, "dataset": config.data.fingerprint},
                config.version,
            ]
        )
        run = self.start(
            [config.settings["model"]],
            name=describe(cell | {"seed": settings["seed"]})[:120],
            group=f"{describe(cell)[:100] or settings['model']} {group[:6]}",
            config={k: v for k, v in settings.items() if k not in locked}
            | {"run_id": config.run_id}
            # W&B shows a locked parameter as the sweep has it, even where the variant changes it.
            | ({"used": without_paths(config.settings)} if "variant" in locked else {}),
            # W&B hands an interrupted trial out again under the same id.
            resume="allow" if locked and self.mode == "online" else None,
        )
        logged_content.arrange(run, self.objective)
        return run

    def start(self, tags: list[str], **about: Any) -> "wandb.Run":
        import wandb

        self.study.path.mkdir(parents=True, exist_ok=True)
        return wandb.init(
            dir=self.study.path,
            mode=self.mode,  # type: ignore[arg-type]
            tags=[tag[:MOST_TAG] for tag in (*self.tags, *tags)] or None,
            reinit="create_new",
            settings=wandb.Settings(
                **QUIET,
                stop_fn=self.on_stop,
                init_timeout=patience() / 2,
                finish_timeout=patience(),
                finish_timeout_raises=True,
            ),
            **self.place,
            **about,
        )

    def log_each(
        self, entries: list[Entry], varied: Collection[str], more: Mapping[str, Any] = {}
    ) -> None:
        """One W&B run for each run that has ended and is not logged in this mode yet."""
        ended = [e for e in entries if e.outcome.status in ("complete", "diverged", "pruned")]
        for entry in ended:
            found = entry.measured
            own = [found.own_metrics] if found and found.own_metrics else []
            self.once(
                [entry.run.id, entry.outcome.status],
                partial(self.log_whole, [entry], varied, (), more),
                own,
            )

    def once(self, what: list[Any], log: Callable[[], bool], more: Iterable[Any] = ()) -> None:
        """Unless it has been logged in this mode. If W&B steps down, it is logged in the next."""
        with self._mutex:
            mode = None
            while self.mode not in (mode, "disabled"):
                mode = self.mode
                mark = (
                    self.study.path / "wandb" / "logged" / digest([*what, mode, self.place, *more])
                )
                if not mark.exists() and log() and self.mode == mode:
                    publish(mark, "")

    def log_whole(
        self,
        entries: list[Entry],
        varied: Collection[str],
        locked: Collection[str] = (),
        more: Mapping[str, Any] = {},
    ) -> bool:
        run = self.attempt(lambda: self.open(entries[0].config, varied, locked, more))
        return run is not None and self.finish(run, entries, 0)

    def log_script(self, entries: list[Entry]) -> None:
        """Under an agent. A run that the script has open stays open, for the script to end."""
        import wandb

        if wandb.run:
            self._log_results(wandb.run, entries)
            return
        # The script may have had the agent's run and ended it, so nothing of it is renamed.
        run = self.attempt(
            lambda: self.start([], resume="allow" if self.mode == "online" else None)
        )
        if run:
            self.finish(run, entries, 0)

    def _log_results(self, run: "wandb.Run", entries: list[Entry]) -> None:
        """Our fault costs only its part."""
        from . import logged_content as content

        mode = self.mode
        for part in (
            lambda: content.log_summary(run, entries, self.objective),
            lambda: content.log_folders(run, entries),
            lambda: content.log_media(run, entries),
        ):
            if self.mode == mode:
                self.attempt(part)

    def finish(self, run: "wandb.Run", entries: list[Entry], logged: int) -> bool:
        """Logs the curves from row `logged` on, and all else."""
        from .logged_content import log_curves

        mode, training = self.mode, self.previews_of(entries[0].config)
        histories = [entry.training.history for entry in entries]
        self.attempt(lambda: log_curves(run, histories, logged, training))
        if self.mode == mode:
            self._log_results(run, entries)
        if self.mode == mode:
            failed = any(entry.outcome.status == "failed" for entry in entries)
            self.attempt(lambda: run.finish(exit_code=int(failed)))
        return self.mode == mode
