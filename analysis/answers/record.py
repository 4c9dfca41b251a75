"""The answers of one experiment."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..compare.experiments import Experiment
from .fails import Fails, what_fails
from .matters import Matters, what_matters
from .missing import Missing, what_is_missing
from .use import Use, what_to_use


@dataclass(frozen=True)
class Answers:
    experiment: Experiment
    use: Use
    matters: Matters
    fails: Fails
    missing: Missing


def answers_of(experiment: Experiment, margins: Mapping[str, float]) -> Answers:
    missing, matters = what_is_missing(experiment), what_matters(experiment, margins)
    use = what_to_use(experiment, margins, matters, finished=not missing)
    return Answers(experiment, use, matters, what_fails(experiment, use.featured), missing)
