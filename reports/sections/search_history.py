"""The section on a random or Bayesian search."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from ...analysis.compare.inference import Estimate
from ..render.blocks import Block, Heading, Table, Text
from ..render.canvas import FAINT, INK, as_figure, canvas, dots, ramp, short, state_legend, state_of
from ..render.text import listed, with_interval
from ..view import View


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
    shares, several = view.answers.matters.importances, len(experiment.objectives) > 1
    drawn, panels = canvas(1 + bool(shares) + several, 3.0)
    dots(panels[0], [(trial.number, values[0], entry) for trial, values, entry in scored])
    best = np.minimum.accumulate([first.cost(values[0]) for _, values, _ in scored])
    panels[0].step(
        [t.number for t, _, _ in scored], [first.cost(c) for c in best], where="post", color=INK
    )
    pruned = [trial for trial in tried if trial.status == "pruned" and trial.bands]
    if pruned:
        last = [trial.bands[max(trial.bands)] for trial in pruned]
        panels[0].plot(
            [trial.number for trial in pruned], last, "x", color=FAINT, markeredgewidth=1
        )
    panels[0].set(xlabel="trial", ylabel=first.name, title="History")
    reading = "The line is the best value so far." + (
        " Grey crosses were stopped early." if pruned else ""
    )
    if shares:
        panels[1].barh(list(map(short, shares)), list(shares.values()), color=ramp(3)[1])
        panels[1].set(xlabel="share", title="Importance (exploratory)")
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
    rows = []
    for leader in leaders if several else ():
        fresh = (Estimate.of(leader.fresh.by_seed(name).values()) for name in tests)
        rows.append([str(leader.trial.number), *(with_interval(e, signed=False) for e in fresh)])
    if rows:
        caption = (
            "The best of many trials is partly luck. These test figures are from seeds that had "
            "no part in the choice."
        )
        yield Table(["trial", *(f"{name}, fresh seeds" for name in tests)], rows, caption)
