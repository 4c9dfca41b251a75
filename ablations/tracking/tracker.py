"""Logs runs to W&B. Whatever W&B does, training goes on and the study stays whole."""

import os
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

from ...analysis.compare.results import Entry
from ...core.errors import InputError
from ...core.files import digest, publish
from ...core.store.records import Config
from ...core.store.study import Study
from ..execute.progress import say
from ..spec.plan import describe

if TYPE_CHECKING:
    import wandb

MODES = ("offline", "online", "disabled")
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
    thread.join(seconds)
    result, error = outcome[0] if outcome else (None, TimeoutError(f"no answer in {seconds:g} s"))
    if error:
        raise error
    return result  # type: ignore[return-value]


@contextmanager
def environment(study: Study) -> Iterator[None]:
    """No crash reports, and files that wait for `wandb sync` stay with the study."""
    wanted = {
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_DATA_DIR": str(study.path / "wandb" / "data"),
    }
    added = wanted.keys() - os.environ.keys()
    os.environ.update({name: wanted[name] for name in added})
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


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
        self._mutex = threading.Lock()
        self._environment = environment(study)

    def __enter__(self) -> Self:
        self._environment.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._environment.__exit__(None, None, None)

    def attempt(self, call: Callable[[], Result]) -> Result | None:
        """None if W&B failed. It then steps down for good: online to offline, offline to off."""
        if self.mode == "disabled":
            return None
        try:
            return within(1.5 * patience(), call)
        except Exception as error:
            online = self.mode == "online"
            self.mode = "offline" if online else "disabled"
            then = "logging offline, for `wandb sync`" if online else "going on without it"
            say(f"W&B failed ({str(error).strip().partition(chr(10))[0][:200]}); {then}.")
            return None

    def open(
        self,
        config: Config,
        varied: Collection[str],
        locked: Collection[str] = (),
        more: Mapping[str, Any] = {},
    ) -> "wandb.Run":
        import wandb

        settings = config.settings | dict(more)
        cell = {name: settings[name] for name in varied if name in settings and name != "seed"}
        group = digest(
            [
                {**config.settings, "seed": None, "dataset": config.data.fingerprint},
                config.user.code if config.user else config.source,
            ]
        )
        self.study.path.mkdir(parents=True, exist_ok=True)
        return wandb.init(
            dir=self.study.path,
            mode=self.mode,  # type: ignore[arg-type]
            name=describe(cell | {"seed": settings["seed"]})[:120],
            group=f"{describe(cell)[:100] or settings['model']} {group[:6]}",
            config={k: v for k, v in settings.items() if k not in locked}
            | {"run_id": config.run_id},
            reinit="create_new",
            # Nothing about the machine or the command line, which may hold a password.
            settings=wandb.Settings(
                silent=True,
                console="off",
                disable_git=True,
                disable_code=True,
                x_disable_meta=True,
                x_disable_stats=True,
                x_disable_machine_info=True,
                x_save_requirements=False,
                init_timeout=patience() / 2,
                finish_timeout=patience(),
                finish_timeout_raises=True,
            ),
            **self.place,
        )

    def log_each(
        self, entries: list[Entry], varied: Collection[str], more: Mapping[str, Any] = {}
    ) -> None:
        """One W&B run for each run that has ended and is not logged in this mode yet."""
        ended = [e for e in entries if e.outcome.status in ("complete", "diverged", "pruned")]
        with self._mutex:
            while ended and self.mode != "disabled":
                own = (
                    [found.own_metrics]
                    if (found := ended[0].measured) and found.own_metrics
                    else []
                )
                name = digest(
                    [ended[0].run.id, ended[0].outcome.status, self.mode, self.place, *own]
                )
                mark = self.study.path / "wandb" / "logged" / name
                if mark.exists():
                    ended.pop(0)
                elif self.attempt(partial(self.log_whole, ended[:1], varied, (), more)):
                    publish(mark, "")

    def log_whole(
        self,
        entries: list[Entry],
        varied: Collection[str],
        locked: Collection[str] = (),
        more: Mapping[str, Any] = {},
    ) -> bool:
        from . import logged_content

        run = self.open(entries[0].config, varied, locked, more)
        logged_content.log_curves(run, [entry.training.history for entry in entries], 0)
        return logged_content.log_results(run, entries)
