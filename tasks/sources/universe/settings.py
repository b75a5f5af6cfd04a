"""Which tickers a pipeline covers."""

from pathlib import Path

from pydantic import Field

from tasks.settings import Settings

NAMED_UNIVERSES = ("sp500", "kospi", "kosdaq", "tse")


class UniverseSettings(Settings):
    members: str = ""
    """`sp500`, `kospi`, `kosdaq`, `tse`, or a listing file, dated or not. A `tickers` list takes its place."""
    top: int = Field(0, ge=0)
    """Keep only this many members: each month, those with the highest traded value before it. 0 keeps all."""

    @property
    def file(self) -> Path | None:
        return None if self.members.lower() in ("", *NAMED_UNIVERSES) else Path(self.members).expanduser()
