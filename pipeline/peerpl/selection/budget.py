"""`--minutes`: shrinking a plan beforehand, starting with what costs most for what it usually gains."""

from collections.abc import Callable, Iterator

from peerpl.config.methods import CRITICS, DROPPED_FIRST
from peerpl.runtime.counts import counted
from peerpl.selection.plan import Plan

_FEWER = {"seeds": 3, "selection_seeds": 2}
_FEWEST = {"selection_seeds": 1, "episodes": 10, "selection_episodes": 5, "final_episodes": 100}


def _with_fewer(plan: Plan, most: dict[str, int]) -> Plan:
    fewer = {
        name: min(getattr(plan.config, name), one)
        for name, one in most.items()
        if not getattr(plan.asked, name)
    }
    return plan._replace(config=plan.config.replace(**fewer))


def _thinned(plan: Plan) -> Plan:
    """The middle setting of each method with each head, and with one critic."""
    grids = dict[tuple[str, str], list[str]]()
    for one in plan.candidates:
        if one.config.gamma in (None, CRITICS[0]["gamma"]):
            grids.setdefault((one.family, one.config.head), []).append(one.id)
    kept = {own[(len(own) - 1) // 2] for own in grids.values()}
    return plan._replace(candidates=[one for one in plan.candidates if one.id in kept])


def _smaller(plan: Plan) -> Iterator[Plan]:
    """What the user asked for by name stays."""
    asked = plan.asked
    yield (plan := _with_fewer(plan, _FEWER))
    yield (plan := plan if asked.xis or asked.betas else _thinned(plan))
    yield (plan := _with_fewer(plan, _FEWEST) if plan.env else plan)  # a clear lead takes two seeds
    for family in DROPPED_FIRST if asked.methods is None else ():
        yield (plan := plan._replace(candidates=[one for one in plan.candidates if one.family != family]))


def within_budget(plan: Plan, seconds: Callable[[Plan], float]) -> Plan:
    """The largest plan that is expected to fit, or else the smallest."""
    asked = plan.asked
    if asked.minutes is None or seconds(plan) <= 60 * asked.minutes:
        return plan
    for smaller in _smaller(plan):
        if seconds(smaller) <= 60 * asked.minutes:
            break
    dropped = [one.label for one in plan.candidates if one not in smaller.candidates]
    config = smaller.config
    note = (
        f"For --minutes {asked.minutes:g}, the plan had {len(smaller.candidates)} of {len(plan.candidates)} "
        f"candidates, {counted(config.selection_seeds, 'selection seed')} and "
        f"{counted(config.seeds, 'reported one')}."
    )
    note += f" It left out {'; '.join(dropped)}." if dropped else ""
    return smaller._replace(left_out=[*plan.left_out, note])
