"""Puts a verdict into words: first what to trust, and then each claim."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from storage.notes import Note
from tasks.messages import in_words

CLAIM_TITLES = {
    "after costs": "Trading on them, after costs",
    "close to close": "Foretelling the next closes, before costs",
    "intervals": "The price ranges",
}


def _summarise(rows: list[dict[str, Any]]) -> str:
    """What to trust, in a sentence or two that need no term explained."""
    found = {row["kind"]: Note.from_row(row).figures for row in rows}
    skills = {row["topic"]: row["has_skill"] for row in rows if row["has_skill"] is not None}
    if "suspected look-ahead" in found:
        return "Don't trust these forecasts or their scores: one of your inputs seems to know the future."
    if "untested" in found:
        return "These forecasts are not yet tested, so there is no reason yet to act on them."
    if not (span := found.get("live basis") or found.get("backtest basis")):
        # An earlier release stored only sentences.
        return ""
    where = f"Over {span['sessions']:,} {'live sessions' if 'live basis' in found else 'sessions of a backtest'}"
    if skills.get("after costs"):
        excess, loss = found["account return"]["excess"], found["account risk"]["drawdown"]
        return (
            f"{where}, an account that traded on these forecasts beat the average stock by {excess:.0%} a year after "
            f"costs, which is more than luck explains. On the way it lost up to {loss:.0%} of its worth."
        )
    is_off = any(Note.from_row(row).figures["gap"] for row in rows if row["kind"] == "intervals")
    ranges = "did not hold as often as promised" if is_off else "held about as often as promised"
    ranges = f" The price ranges {ranges}." if "intervals" in found else ""
    if not skills.get("close to close"):
        return (
            f"{where}, these forecasts foretold gains and losses no better than chance, so don't trade on them.{ranges}"
        )
    trading = "did not clearly beat the average stock after costs" if "after costs" in skills else "is not yet tested"
    return f"{where}, these forecasts did better than chance, but trading on them {trading}.{ranges}"


@dataclass(frozen=True)
class ClaimText:
    topic: str
    # If it is about skill, the first sentence is the finding.
    has_skill: bool | None
    sentences: list[str]

    @property
    def title(self) -> str:
        return CLAIM_TITLES.get(self.topic, self.topic)

    @property
    def opening(self) -> str:
        return f"{self.topic.capitalize()}: {self.sentences[0][:1].lower()}{self.sentences[0][1:]}"


@dataclass(frozen=True)
class VerdictText:
    summary: str
    basis: str
    grounds: list[str]
    # The backtest that would give a verdict, if there is none yet.
    command: Note | None
    claims: list[ClaimText]
    warnings: list[str]

    @classmethod
    def of(cls, verdict: pa.Table) -> VerdictText:
        rows, command = verdict.to_pylist(), None
        topics: dict[str, ClaimText] = {topic: ClaimText(topic, None, []) for topic in ("basis", "warning")}
        for row in rows:
            if row["kind"] == "command":
                command = Note.from_row(row)
            else:
                claim = topics.setdefault(row["topic"], ClaimText(row["topic"], row["has_skill"], []))
                claim.sentences.append(in_words(Note.from_row(row)))
        grounds, warnings, *claims = topics.values()
        return cls(_summarise(rows), rows[0]["basis"], grounds.sentences, command, claims, warnings.sentences)

    def paragraphs(self) -> list[str]:
        grounds = [*self.grounds, *([in_words(self.command)] if self.command else [])]
        claims = ([claim.opening, *claim.sentences[1:]] for claim in self.claims)
        return [*map(" ".join, (grounds, *claims)), *(f"Warning: {text}" for text in self.warnings)]

    @property
    def has_skill(self) -> bool:
        """Whether the account beat the market after costs, beyond luck."""
        return any(claim.has_skill for claim in self.claims if claim.topic == "after costs")

    def __str__(self) -> str:
        return "\n".join([self.summary, *self.paragraphs()]).strip()
