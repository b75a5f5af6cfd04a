"""The verdict's text, parted for the top of the page."""

from dataclasses import dataclass

import pandas as pd

from tasks.wording import split_sentences

BEFORE_COMMAND = " Run: "


@dataclass(frozen=True)
class Claim:
    topic: str
    has_skill: bool | None
    # The finding, where the claim is about skill.
    headline: str
    sentences: list[str]


@dataclass(frozen=True)
class Verdict:
    basis: str
    grounds: str
    command: str
    claims: list[Claim]
    warnings: list[str]

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "Verdict":
        is_basis = rows["topic"] == "basis"
        grounds, _, command = rows.loc[is_basis, "text"].iloc[0].partition(BEFORE_COMMAND)
        claims = rows.loc[~is_basis & ~rows["is_warning"], ["topic", "text", "has_skill"]]
        warnings = rows.loc[rows["is_warning"], "text"].tolist()
        return cls(rows["basis"].iloc[0], grounds, command, [_claim(*row) for row in claims.to_numpy()], warnings)


def _claim(topic: str, text: str, has_skill: bool | None) -> Claim:
    text = text.removeprefix(f"{topic.capitalize()}: ")
    first, *rest = split_sentences(text[:1].upper() + text[1:])
    if pd.isna(has_skill):
        return Claim(topic, None, "", [first, *rest])
    return Claim(topic, bool(has_skill), first.removesuffix("."), rest)
