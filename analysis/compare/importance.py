"""How much each factor of a search seems to matter."""

from ...core.values import show
from .experiments import Experiment

FEWEST_TRIALS = 8


def importances(experiment: Experiment) -> dict[str, float]:
    """Each one's share of the drop in a random forest's fit when it is shuffled."""
    factors = experiment.factors
    trials = [
        t for t in experiment.trials if t.status == "complete" and t.values and not t.confirms
    ]
    if not (experiment.adaptive and factors) or len(trials) < FEWEST_TRIALS:
        return {}
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.inspection import permutation_importance

    ranks = {name: {show(v): i for i, v in enumerate(experiment.levels[name])} for name in factors}
    table = [[ranks[name].get(show(t.params.get(name)), -1) for name in factors] for t in trials]
    values = [trial.values[0] for trial in trials if trial.values]
    forest = RandomForestRegressor(64, min_samples_leaf=2, random_state=0).fit(table, values)
    drops = permutation_importance(forest, table, values, random_state=0).importances_mean.clip(0)
    return dict(sorted(zip(factors, drops / (drops.sum() or 1), strict=True), key=lambda p: p[1]))
