from pathlib import Path
from typing import Any

import click

from peerpl.config.audit import AuditConfig
from peerpl.envs.spec import EnvSpec
from peerpl.errors import printable
from peerpl.reports.wording import number
from peerpl.runtime.files import to_json
from peerpl_cli.options import FILE, PATH, build, config_options, json_option, runtime_options


@click.command("inspect")
@click.argument("file", type=PATH)
@json_option
@click.option("--audit", "auditing", is_flag=True, help="Estimate how weak the demonstrations are.")
@click.option("--out", type=FILE, help="Audit: also write a page with plots to this HTML file.")
@config_options(AuditConfig)
@runtime_options("memory_budget")
def command(file: Path, as_json: bool, auditing: bool, out: Path | None, **flags: Any) -> None:
    """Check every value in FILE, a demonstration file or a checkpoint, and describe it."""
    config, runtime = build(AuditConfig, flags, [out])
    if auditing:
        from peerpl.auditing.audit import write_audit
        from peerpl.reports.document import as_text

        audited, document = write_audit(file, config, out, runtime)
        click.echo(to_json(audited).rstrip() if as_json else as_text(document))
        return
    if out or config != AuditConfig():
        raise click.UsageError("--out and the audit's settings need --audit")
    from peerpl.reports.inspection import inspect

    facts = inspect(file)
    if as_json:
        click.echo(to_json(facts), nl=False)
        return
    env = EnvSpec.model_validate(facts["env_spec"])
    lines = {
        "kind": f"{facts['kind']}, format version {facts['format_version']}",
        "environment": f"{env.id or 'none'} {_pairs(env.kwargs)}",
        "observations": env.observation_space,
        **({"fields": _fields(env)} if env.fields and not env.sees_nothing else {}),
        "actions": f"{env.action_space}{_masking(facts)}",
        **(_checkpoint_lines(facts) if facts["kind"] == "checkpoint" else _demos_lines(facts)),
    }
    for name, value in lines.items():
        click.echo(f"{name:<15} {printable(str(value))}")
    if facts.get("by_task"):
        _echo_tasks(facts["by_task"])


def _echo_tasks(tasks: dict[str, dict[str, Any]]) -> None:
    from peerpl.reports.document import Document, as_text
    from peerpl.reports.tasks import task_chapters

    rows = [
        [
            task,
            f"{one['episodes']:,}",
            f"{one['steps']:,}",
            number(one["mean_return"]),
            number(one["success"]),
        ]
        for task, one in tasks.items()
    ]
    click.echo(as_text(Document("", [], [], task_chapters(["Episodes", "Steps", "Return", "Success"], rows))))


def _fields(env: EnvSpec) -> str:
    """Those that are not plain numbers."""
    described = [
        f"{one.name} ({f'{len(one.values):,} values' if one.values else 'may be missing'})"
        for one in env.fields
        if one.may_be_missing
    ]
    return ", ".join(described[:8]) + ", ..." * (len(described) > 8) or "numbers and flags"


def _masking(facts: dict[str, Any]) -> str:
    if not facts["masked"] or facts["kind"] == "checkpoint":
        return ", masked" * bool(facts["masked"])
    if (illegal := facts["illegal_actions"]) is None:
        return ", masked by the environment; the file has no masks"
    return f", masked; {illegal:,} of the file's are illegal"


def _pairs(values: Any) -> str:
    pairs = values.items() if isinstance(values, dict) else ()
    return " ".join(
        f"{k}={v:.6g}" if isinstance(v, float) else f"{k}={v}" for k, v in pairs if v not in (None, {})
    )


def _demos_lines(facts: dict[str, Any]) -> dict[str, Any]:
    returns = "mean {}, from {} to {}".format(
        *(number(facts[f"{one}_return"]) for one in ("mean", "min", "max"))
    )
    changed, counts = facts["changed_labels"], facts["action_counts"]
    dimensions = counts if isinstance(counts[0], list) else [counts]
    shares = [" ".join(f"{count / facts['steps']:.1%}" for count in one) for one in dimensions]
    return {
        "episodes": f"{facts['episodes']:,}",
        "steps": f"{facts['steps']:,}",
        "return": "not recorded" if facts["mean_return"] is None else returns,
        "action shares": " | ".join(shares[:3]) + (" | ..." if shares[3:] else ""),
        "injected noise": "none" if changed is None else f"changed {changed:.1%} of the labels",
        "settings": _pairs(facts["provenance"].get("config")),
    }


def _checkpoint_lines(facts: dict[str, Any]) -> dict[str, Any]:
    training, network = facts["training"], dict(facts["architecture"])
    network["bins"] = network["bins"] and network["bins"]["count"]
    for fitted in ("action_scale", "change_scale", "chunk_scale", "periods"):
        del network[fitted]
    network["backbone"] = network["backbone"] and training["config"].get("encoder")
    network["standardised"] = network.pop("standardisation") and True
    return {
        "network": f"{_pairs(network)}, {facts['parameters']:,} parameters",
        "mode": facts["mode"],
        "view": "whole" if facts["view_mask"] is None else f"hides {facts['view_mask']}",
        "trained by": f"{training['stage']}, {training['steps']:,} steps",
        "settings": _pairs(training["config"]),
        "last logged": _pairs(facts["curve"][-1]) if facts["curve"] else "nothing",
    }
