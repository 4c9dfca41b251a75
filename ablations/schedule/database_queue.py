"""A sweep shared through PostgreSQL. Optuna's heartbeat tells which workers have died."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import optuna
import sqlalchemy
from optuna.exceptions import StorageInternalError, UpdateFinishedTrialError
from optuna.trial import TrialState

from ...core.errors import InputError
from ...core.store.study import Study
from ...core.store.sweep_records import Trial
from .local_queue import TrialQueue
from .search import STATES, Translation

LOCK = 0x636F6E646C6162  # any number, as long as every worker uses it
DATABASE_ERRORS = (sqlalchemy.exc.SQLAlchemyError, StorageInternalError)


def parse_url(text: str) -> sqlalchemy.URL:
    """Errors never repeat the URL, which may hold a password."""
    try:
        url = sqlalchemy.make_url(text)
    except (sqlalchemy.exc.ArgumentError, ValueError):
        url = None
    if (
        not url
        or url.get_backend_name() not in ("postgresql", "postgres")
        or "@" in (url.host or "")
    ):
        raise InputError(
            "--storage takes postgresql://USER:PASSWORD@HOST/DATABASE, with any @ or / in the "
            "password written as %40 or %2F. On one machine, leave it out."
        )
    return url.set(drivername="postgresql+psycopg")


@contextmanager
def reported(url: sqlalchemy.URL) -> Iterator[None]:
    """Turns a database's failure into a message without the password."""
    try:
        yield
    except DATABASE_ERRORS as error:
        text = str(getattr(error, "orig", None) or error.__cause__ or error).splitlines()[0]
        for secret in filter(None, (url.password, url.query.get("password"))):
            text = text.replace(str(secret), "***")
        raise InputError(f"--storage: {text}. Finished runs are kept.") from None


class DatabaseQueue(TrialQueue):
    """Every attempt at a trial is an Optuna trial that carries its record."""

    shared_with_others = True

    def __init__(
        self, study: Study, sweep_id: str, translation: Translation, url: sqlalchemy.URL, name: str
    ) -> None:
        super().__init__(study, sweep_id, translation)
        beat = int(os.environ.get("CONDLAB_HEARTBEAT", 15))
        options = {"connect_args": {"connect_timeout": 10}}
        try:
            engine = sqlalchemy.create_engine(url, isolation_level="AUTOCOMMIT", **options)
        except ImportError:
            raise InputError("--storage needs a driver: pip install 'psycopg[binary]'") from None
        self._connection = engine.connect()
        with self._alone():  # Optuna's tables, too, must be made by one worker at a time
            self.storage = optuna.storages.RDBStorage(
                url.render_as_string(hide_password=False),
                engine_kwargs=options,
                heartbeat_interval=beat,
                grace_period=4 * beat,
            )
            self.shared = optuna.create_study(
                storage=self.storage,
                study_name=name,
                directions=translation.directions,
                load_if_exists=True,
            )
        self._study_id = self.storage.get_study_id_from_name(name)
        self._failed_before = {t.number for t in self.shared.get_trials(False, (TrialState.FAIL,))}
        self._settled: set[int] = set()
        self._mine: dict[str, int] = {}
        self._closed = threading.Event()
        threading.Thread(target=self._beat, args=(beat,), daemon=True).start()

    @contextmanager
    def _alone(self) -> Iterator[None]:
        self._connection.exec_driver_sql(f"SELECT pg_advisory_lock({LOCK})")
        try:
            yield
        finally:
            self._connection.exec_driver_sql(f"SELECT pg_advisory_unlock({LOCK})")

    def _beat(self, seconds: int) -> None:
        while not self._closed.wait(seconds):
            for trial_id in list(self._mine.values()):
                with suppress(*DATABASE_ERRORS):  # a fault that stays shows in `locked`
                    self.storage.record_heartbeat(trial_id)

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self._mutex, self._alone():
            optuna.storages.fail_stale_trials(self.shared)
            attempts = [t for t in self.shared.get_trials(False) if "record" in t.user_attrs]
            latest = {attempt.user_attrs["record"]["key"]: attempt for attempt in attempts}
            self.lost, self.running_elsewhere = [], False
            for key in latest.keys() - self._mine.keys():
                attempt = latest[key]
                if attempt.number in self._settled:
                    continue
                if attempt.state in (TrialState.COMPLETE, TrialState.PRUNED):
                    self._settled.add(attempt.number)
                trial = self.trials[key] = Trial.model_validate(attempt.user_attrs["record"])
                self.running_elsewhere |= attempt.state == TrialState.RUNNING
                died = attempt.state == TrialState.FAIL and trial.status != "failed"
                if died or attempt.number in self._failed_before:
                    self.lost.append(trial)
            yield

    def start(self, trial: Trial) -> None:
        # The record comes last: until it has a heartbeat, a trial could never be found dead.
        attempt = self.translation.frozen(trial, with_record=False)
        self._mine[trial.key] = self.storage.create_new_trial(self._study_id, attempt)
        self.storage.record_heartbeat(self._mine[trial.key])
        super().start(trial)

    def update(self, trial: Trial) -> None:
        super().update(trial)
        with self._mutex:
            trial_id = self._mine[trial.key]
            with suppress(UpdateFinishedTrialError):  # we were taken for dead, and replaced
                self.storage.set_trial_user_attr(trial_id, "record", trial.model_dump(mode="json"))
                if trial.status != "unfinished":
                    values = self.translation.values(trial)
                    self.storage.set_trial_state_values(trial_id, STATES[trial.status], values)
            if trial.status != "unfinished":
                del self._mine[trial.key]

    def close(self) -> None:
        self._closed.set()
        for trial_id in self._mine.values():  # so that others need not wait for the heartbeat
            with suppress(UpdateFinishedTrialError, *DATABASE_ERRORS):
                self.storage.set_trial_state_values(trial_id, TrialState.FAIL)
        self._connection.close()
        self.storage.engine.dispose()
        for trial in self.trials.values():
            self.study.store_trial(self.sweep_id, trial)
