"""What a reader of a ranking should know, in sentences. Each gives advice only where the data bear it out."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from jaxrl.engine.plan import Plan
from jaxrl.results import edges, ranges
from jaxrl.results.ledger import Ledger
from jaxrl.results.measures import AREA, ERROR, ROUNDING, SAMPLED
from jaxrl.results.ranking import Ranking

MAX_TASKS = 3  # that get notes of their own


def notes(plan: Plan, ledger: Ledger, ranked: Ranking, summary: pd.DataFrame, task_columns: list[str]) -> list[str]:
    found = [*_on_runs(plan, ledger), *_on_measures(plan, ranked)]
    if ledger.has_lineage:
        return [*found, "A population's settings change as it trains: these are the first, and runs has the last."]
    task = plan.task[summary.configuration]
    is_parted = ((ranked.tier > 1) & ~np.isnan(ranked.typical)).any()
    if is_parted and summary.seeds.max() == 1:
        found.append("One seed gives no interval, so this ranking may be luck.")
    if np.isinf(summary[["ci_low", "ci_high"]]).any(axis=None):
        found.append(
            "An interval is unbounded where the runs have not shown how badly or how well a seed can do; "
            f"{ranges.ENOUGH_RUNS} seeds always bound it."
        )
    notable = np.unique(task[summary.tied | (summary.at_edge != "")])
    for number in notable[:MAX_TASKS]:
        rows = summary[task == number]
        where = "".join(f" at {name}={rows[name].iloc[0]}" for name in task_columns if task.max() > 0)
        found += [*_on_ties(ranked, rows, where), *_on_edges(plan, ranked, rows, where)]
    if len(notable) > MAX_TASKS:
        found.append("For the other tasks, see tied and at_edge in the summary.")
    return found


def _on_runs(plan: Plan, ledger: Ledger) -> Iterator[str]:
    is_short = ledger.iteration < plan.iterations[plan.configuration]
    states = {"diverged": int(ledger.diverged.sum())}
    states |= {f"are invalid, because {cause}": count for cause, count in ledger.invalid_causes.items()}
    states["are unfinished"] = int((is_short & ~(ledger.diverged | ledger.invalid | ledger.stopped)).sum())
    effect = "; their configurations rank low" if len(plan.configurations) > plan.task.max() + 1 else ""
    for state, count in states.items():
        if count:
            yield f"{count:,} of {len(plan.seed):,} runs {state}{effect}."
    if stopped := len(np.unique(plan.configuration[ledger.stopped])):
        yield (
            f"Halving stopped {stopped:,} of {len(plan.configurations):,} configurations early; "
            "each ranks below those that went further, with its figures at the steps shown."
        )
    for play, cut, score in (
        ("greedy", ledger.cut_episodes, ledger.score),
        ("sampled", ledger.sampled_cut_episodes, ledger.sampled_score),
    ):
        if count := int(cut[is_scored := ~np.isnan(score)].sum()):
            yield (
                f"{count:,} of {int(is_scored.sum()) * plan.options.eval_episodes:,} {play} scoring episodes were cut "
                f"at eval_max_steps={plan.options.eval_max_steps:,}, and count with their return until then."
            )


def _on_measures(plan: Plan, ranked: Ranking) -> Iterator[str]:
    def tasks_of(measure: str) -> str:
        count, tasks = len(np.unique(plan.task[ranked.measure == measure])), plan.task.max() + 1
        return "" if count == tasks else f" on {count:,} of {tasks:,} tasks"

    if (ranked.measure == SAMPLED).any():
        yield (
            f"Ranked by sampled_score{tasks_of(SAMPLED)}, the return when actions are drawn from the policy and not "
            "taken greedily. To play that way, give policy.step a key, or evaluate with greedy=False."
        )
    if (ranked.measure == ERROR).any():
        yield f"Ranked by value_error{tasks_of(ERROR)}, so lower is better."
        for name in sorted({"gamma", "target_policy"} & set(plan.names)):
            if plan.codes(name).any():
                yield f"Each {name} has other values to predict, so a lower error may only mean an easier problem."


def _on_ties(ranked: Ranking, rows: pd.DataFrame, where: str) -> Iterator[str]:
    tied = rows.configuration[rows.tied].to_numpy()
    if not len(tied):
        return
    measure, count = ranked.measure[tied[0]], f"{len(tied):,} configurations"
    if (ranked.tier[tied] > 1).any():
        yield f"{count} are tied for the lead{where}; more seeds may part them."
        return
    if len(tied) == len(rows):
        count = "Both configurations" if len(tied) == 2 else f"All {count}"
    equal = f"{count} have the same {measure}{where}"
    if (ranked.rank[tied] > 1).any():
        second = ERROR if ERROR in rows and measure != ERROR else "final score" if measure == AREA else AREA
        yield f"{equal}, so none of them leads; they are listed by {second}."
    elif len(tied) == len(rows):
        yield f"{equal}, so there is no leader."
    else:
        means = rows["mean"][rows.tied]
        may_part = not np.allclose(means, means.iloc[0], rtol=ROUNDING, atol=0, equal_nan=True)
        yield f"{equal}, and are tied for the lead{'; more seeds may part them' * may_part}."


def _on_edges(plan: Plan, ranked: Ranking, rows: pd.DataFrame, where: str) -> Iterator[str]:
    leaders = rows.configuration[rows.at_edge != ""].to_numpy()
    if len(leaders) and not rows.tied.all():
        for name, side in edges.edge_settings(plan, leaders).items():
            if edges.rises_to_edge(plan, ranked, leaders[0], name, side):
                end = "highest" if side > 0 else "lowest"
                yield f"Runs{where} still improve toward the edge of the range, the {end} {name}; try going further."
