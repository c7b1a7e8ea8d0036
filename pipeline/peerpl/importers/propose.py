"""Surveying a source's episodes, and settling what its schema still leaves open."""

import math
from dataclasses import replace
from typing import Any

from peerpl.demos.schema import Acted, Observed, Schema, acted_in
from peerpl.envs.spaces import DiscreteSpace
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.importers import spaces
from peerpl.importers.checks.bounds import check_actions, check_step_limit
from peerpl.importers.checks.lag import refuse_lag
from peerpl.importers.checks.leaks import refuse_return_to_come
from peerpl.importers.checks.masks import with_masks
from peerpl.importers.checks.wild import name_glitches
from peerpl.importers.draft import Draft, numbers_in, step_limit_of
from peerpl.importers.infer.actions import acted_columns, action_columns, choice_names, one_hot_columns
from peerpl.importers.infer.demonstrators import report_demonstrators
from peerpl.importers.infer.endings import ending_entries
from peerpl.importers.infer.environment import choose_environment
from peerpl.importers.infer.names import listing
from peerpl.importers.infer.observations import observed_columns
from peerpl.importers.infer.survey import Survey
from peerpl.importers.source import Source
from peerpl.importers.steps import usable_batches


def _with_names(env: EnvSpec, source: Source, draft: Draft) -> EnvSpec:
    """The user's names for the choices, and those of the source that fit the spaces."""
    space, found, (choices, ordered) = env.action_space, source.names, choice_names(source, draft)
    if isinstance(space, DiscreteSpace) and len(found.actions) == space.n > 1:  # one-hot columns
        choices = choices or list(found.actions)
    if choices and not (isinstance(space, DiscreteSpace) and space.n == len(choices)):
        raise PeerPLError(
            f"there are {len(choices):,} names for its actions, which are {space}; check --action-names"
        )
    own = {
        "observations": found.observations if len(found.observations) == numbers_in(env) else (),
        "actions": found.actions if len(found.actions) == math.prod(space.shape) else (),
        "choices": tuple(choices),
    }
    names = {what: listed for what, listed in own.items() if listed} | (
        {"ordered": ordered} if choices else {}
    )
    return env.model_copy(update={"names": env.names.model_copy(update=names)})


def _declared_actions(env: EnvSpec, source: Source, survey: Survey, draft: Draft) -> list[Acted]:
    """The entries for a space that an environment or a dataset declares."""
    columns, entries = action_columns(source, survey, draft), acted_in(env)
    if draft.propose("one_hot", isinstance(env.action_space, DiscreteSpace) and len(columns) > 1):
        return one_hot_columns(columns, source, draft)
    entries = [
        entry.model_copy(update={"name": column.name})
        for entry, column in zip(entries, columns, strict=False)
    ]
    stated = [one for one in draft.given.actions or () if not one.is_open]
    if stated and [one.values for one in stated] != [one.values for one in entries]:
        raise PeerPLError(f"its actions are {env.action_space}, and not those that the schema lists")
    return entries


def surveyed(source: Source, draft: Draft) -> tuple[Source, Survey]:
    """A column that only has the name of a success flag, and is never set, was never filled in."""
    survey = Survey(source, usable_batches(source, draft))
    if survey.successes or not survey.rewards.at_success or draft.stated("success"):
        return source, survey
    draft.withdraw("success", "is never set")
    source = source.mapped(
        lambda batch: replace(batch, steps={k: v for k, v in batch.steps.items() if k != "success"})
    )
    return source, Survey(source, usable_batches(source, draft))


def _check(source: Source, survey: Survey, draft: Draft) -> None:
    if draft.config.resize and not draft.frame_converters:
        raise PeerPLError("--resize is given, and no images are read; --cameras names them")
    if source.action_space is None and not source.teleoperated:  # a library's dataset has its steps in order
        refuse_lag(survey, draft)
    refuse_return_to_come(survey, draft)
    name_glitches(source, survey, draft)
    report_demonstrators(survey.demonstrators, draft)
    if survey.interventions is not None:
        draft.decide(f"steps with an intervention: {survey.interventions:,}")
    if 0 < survey.rewards.episodes < survey.episodes:
        draft.warn(f"only {survey.rewards.episodes:,} of the {survey.episodes:,} episodes have rewards")


def _report(observed: list[Observed], draft: Draft) -> None:
    for kind, heading in (("category", "categories"), ("task", "tasks, which a policy observes")):
        if named := [f"{one.name:.30} ({len(one.values):,})" for one in observed if one.type == kind]:
            draft.decide(f"{heading}: {listing(named)}")
    if named := [one.name for one in observed if one.missing]:
        draft.decide(f"with missing values: {listing(named)}")


def propose(source: Source, survey: Survey, draft: Draft) -> tuple[Schema, EnvSpec]:
    """The whole schema, and the environment that it describes without its fields' types."""
    _check(source, survey, draft)
    observed, entries = observed_columns(source, survey, draft), dict[str, Any]()

    def own_actions() -> Any:
        entries["actions"], one_hot = acted_columns(source, survey, draft)
        logged: Any = survey.actions.dtype.name if survey.actions.dtype.kind == "f" else "float32"
        dtype = (
            logged
            if all(one.values for one in entries["actions"])
            else draft.settle("action_dtype", lambda: logged)
        )
        return spaces.action_space(entries["actions"], one_hot, survey.actions.shape, dtype)

    env = choose_environment(
        source, survey, lambda: spaces.observation_space(observed, survey), own_actions, draft
    )
    env = with_masks(_with_names(env, source, draft), survey.mask_size, draft)
    acted = entries.get("actions") or _declared_actions(env, source, survey, draft)
    check_actions(env, survey, draft)
    if source.env is None:
        check_step_limit(survey, draft)
    ends = ending_entries(survey, step_limit_of(env), draft)
    _report(observed, draft)
    meaning = {**ends, "step_limit": None if ends["step_limit"] == "none" else ends["step_limit"]}
    named_choices = (
        () if draft.stated("one_hot") or True in draft.found["one_hot"] else spaces.named_choices(acted)
    )
    env = env.model_copy(update={**meaning, "action_fields": named_choices})
    return draft.schema(observations=observed, actions=acted), env
