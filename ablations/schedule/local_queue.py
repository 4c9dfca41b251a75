"""Which trials of a sweep are done, running or to do, on one machine."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

from ...core.store.study import Study, lock
from ...core.store.sweep_records import Trial
from .search import Translation


class TrialQueue:
    """Keeps trials as files in the study. Subclasses show them to Optuna."""

    shared_with_others = False

    def __init__(self, study: Study, sweep_id: str, translation: Translation) -> None:
        self.study, self.sweep_id, self.translation = study, sweep_id, translation
        self.trials: dict[str, Trial] = {}
        self.lost: list[Trial] = []  # begun, but nobody is working on them
        self.running_elsewhere = False
        self._mutex = threading.RLock()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Inside, the attributes are up to date and nobody else takes a trial."""
        with self._mutex:
            yield

    def start(self, trial: Trial) -> None:
        self.trials[trial.key] = trial
        self.update(trial)

    def update(self, trial: Trial) -> None:
        self.study.store_trial(self.sweep_id, trial)


class JournalQueue(TrialQueue):
    """Mirrors finished trials into a journal file, which is made anew whenever it disagrees."""

    def load(self, trials: list[Trial], review: Callable[[Trial], Trial], journal: Path) -> None:
        journal.parent.mkdir(parents=True, exist_ok=True)
        for stored in trials:
            trial = review(stored)
            if trial != stored:
                self.study.store_trial(self.sweep_id, trial)
            self.trials[trial.key] = trial
        self.lost = [trial for trial in self.trials.values() if trial.status == "unfinished"]
        finished = [trial for trial in self.trials.values() if trial.status != "unfinished"]
        try:
            self.mirror = self._open(journal)
            mirrored = {
                t.user_attrs["record"]["key"]: t.user_attrs["record"] for t in self.mirror.trials
            }
            agrees = mirrored == {trial.key: trial.model_dump(mode="json") for trial in finished}
            agrees = agrees and journal.read_bytes().endswith(b"\n")
        except Exception:  # a damaged line can raise nearly anything
            agrees = False
        if not agrees:
            journal.unlink(missing_ok=True)
            self.mirror = self._open(journal)
            self.mirror.add_trials(map(self.translation.frozen, finished))

    def _open(self, journal: Path) -> optuna.Study:
        # Optuna's own lock is a file that outlives a killed process.
        backend = JournalFileBackend(str(journal), lock(journal.with_suffix(".lock")))  # type: ignore[arg-type]
        return optuna.create_study(
            storage=JournalStorage(backend),
            study_name=self.sweep_id,
            directions=self.translation.directions,
            load_if_exists=True,
        )

    def update(self, trial: Trial) -> None:
        super().update(trial)
        if trial.status != "unfinished":
            with self._mutex:
                self.mirror.add_trial(self.translation.frozen(trial))
