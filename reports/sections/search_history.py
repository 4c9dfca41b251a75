"""The section on a random or Bayesian search."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from ...analysis.compare.inference import Estimate
from ...core.store.records import Trial
from ...core.values import show
from ..render.blocks import Block, Heading, Table, Text
from ..render.canvas import FAINT, INK, as_figure, canvas, dots, ramp, short, state_legend, state_of
from ..render.text import listed, rounded, with_interval
from ..view import View

FEWEST_TRIALS = 8  # below which importances are not drawn


def search(view: View) -> Iterator[Block]:
    experiment, first = view.experiment, view.experiment.objectives[0]
    entries = {entry.run.id: entry for entry in experiment.entries}
    tried = [t for t in experiment.trials if not t.confirms and t.run_ids[0] in entries]
    scored = [
        (t, t.values, entries[t.run_ids[0]]) for t in tried if t.status == "complete" and t.values
    ]
    if not (experiment.adaptive and scored):
        return
    yield Heading("The search", 3)
    yield Text(
        f"Trials: {listed(f'{n} {s}' for s, n in Counter(t.status for t in tried).items())}."
    )
    several, weighed = (
        len(experiment.objectives) > 1,
        len(scored) >= FEWEST_TRIALS and bool(experiment.factors),
    )
    drawn, panels = canvas(1 + weighed + several, 3.0)
    dots(panels[0], [(trial.number, values[0], entry) for trial, values, entry in scored])
    best = np.minimum.accumulate([first.cost(values[0]) for _, values, _ in scored])
    panels[0].step(
        [t.number for t, _, _ in scored], [first.cost(c) for c in best], where="post", color=INK
    )
    if pruned := [trial for trial in tried if trial.status == "pruned" and trial.bands]:
        last = [trial.bands[max(trial.bands)] for trial in pruned]
        panels[0].plot(
            [trial.number for trial in pruned], last, "x", color=FAINT, markeredgewidth=1
        )
    panels[0].set(xlabel="trial", ylabel=first.name, title="History")
    reading = "The line is the best value so far." + " Grey crosses were stopped early." * bool(
        pruned
    )
    if weighed:
        _importance(
            panels[1], view, [(trial, first.cost(values[0])) for trial, values, _ in scored]
        )
        reading += (
            " Importance is the mean drop in a random forest's fit when a factor is shuffled. It "
            "is exploratory, since the search chose where to look."
        )
    leaders = view.answers.use.leaders
    if several:
        dots(panels[-1], [(values[0], values[1], entry) for _, values, entry in scored])
        edge = np.array([leader.trial.values for leader in leaders]).reshape(
            -1, len(experiment.objectives)
        )
        line = "o-" if len(experiment.objectives) == 2 else "o"
        panels[-1].plot(*edge.T[:2], line, color=INK, fillstyle="none", markersize=9, linewidth=0.8)
        panels[-1].set(
            xlabel=first.name, ylabel=experiment.objectives[1].name, title="Pareto front"
        )
        reading += " No trial that works beats a ringed one on every objective."
    state_legend(drawn, map(state_of, [entry for _, _, entry in scored]))
    yield as_figure(
        drawn, f"{view.slug}-search", "How the search went", reading, view.measured, pdf=True
    )

    tests = [objective.name.removeprefix("val_") for objective in experiment.objectives]
    yield Table(
        [
            "trial",
            *experiment.factors,
            *(o.name for o in experiment.objectives),
            *(f"{name}, fresh seeds" for name in tests),
        ],
        [
            [
                str(leader.trial.number),
                *map(leader.cell.level, experiment.factors),
                *map(rounded, leader.trial.values or ()),
                *(
                    with_interval(Estimate.of(leader.fresh.by_seed(name).values()), signed=False)
                    for name in tests
                ),
            ]
            for leader in leaders
        ],
        "The best of many trials is partly luck. The last columns are test figures from seeds that "
        "had no part in the choice, with 95% intervals.",
    )


def _importance(axes: Axes, view: View, costs: list[tuple[Trial, float]]) -> None:
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.inspection import permutation_importance

    factors = view.experiment.factors
    rank = {
        name: {show(level): i for i, level in enumerate(view.experiment.levels[name])}
        for name in factors
    }
    table = [
        [rank[name].get(show(trial.params.get(name)), -1) for name in factors] for trial, _ in costs
    ]
    values = [cost for _, cost in costs]
    forest = RandomForestRegressor(64, min_samples_leaf=2, random_state=0).fit(table, values)
    drops = permutation_importance(forest, table, values, random_state=0).importances_mean.clip(0)
    order = np.argsort(drops)
    axes.barh(
        [short(factors[i]) for i in order], drops[order] / (drops.sum() or 1), color=ramp(3)[1]
    )
    axes.set(xlabel="share", title="Importance (exploratory)")
