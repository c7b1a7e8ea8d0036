"""The audit's chapters on takeovers."""

from peerpl.reports.audit_findings import Round, TakeoverFindings
from peerpl.reports.changes import band_values
from peerpl.reports.document import Chapter, Plot
from peerpl.reports.figures import panels, styled, svg
from peerpl.reports.wording import number

_USES = {
    "favour": "By default, clones favour them as corrections.",
    "leave-out": "By default, clones leave them out, as nothing shows that they help this process.",
}


def takeover_verdicts(found: TakeoverFindings | None) -> list[str]:
    if not (found and found.count):
        return []
    first, *later = (f"{one.per_1000_steps:.1f}" for one in found.rounds)
    trend = f" at first, and {later[-1]} at last" if later else ""
    return [f"Takeovers: {found.count:,}, or {first} in 1,000 steps{trend}. {_USES[found.cloned_with]}"]


@styled
def _rates(rounds: list[Round]) -> list[Plot]:
    figure, (axes,) = panels(1)
    axes.bar([str(at + 1) for at in range(len(rounds))], [one.per_1000_steps for one in rounds])
    axes.set(xlabel="Row of the table", ylabel="Takeovers in 1,000 steps")
    return [Plot("The rate of takeovers", svg(figure))] if rounds[1:] else []


def takeover_chapters(found: TakeoverFindings | None) -> list[Chapter]:
    if found is None:
        return []
    headings = [
        "Round",
        "Episodes",
        "Steps",
        "Takeovers",
        "In 1,000 steps",
        "Supervised",
        "Unaided",
        "Return",
    ]
    rows = [
        [
            one.name,
            *(f"{count:,}" for count in (one.episodes, one.steps, one.takeovers)),
            f"{one.per_1000_steps:.1f}",
            f"{one.supervised_share:.1%}",
            "-" if one.unaided_share is None else f"{one.unaided_share:.0%}",
            number(one.mean_return),
        ]
        for one in found.rounds
    ]
    legend = "Supervised is a share of the steps, and unaided is the share of episodes with no takeover."
    chapters = [Chapter("Takeovers by round", [legend], [headings, *rows], lambda: _rates(found.rounds))]
    places = [
        f"{one.share_of_takeovers:.0%} begin where {one.field} is {band_values(one)}, which holds at "
        f"{one.share_of_steps:.0%} of the policy's steps."
        for one in found.places
    ]
    where = Chapter("Where takeovers happen", verdicts=places or ["No field stands out."])
    return [*chapters, where] if found.count else chapters
