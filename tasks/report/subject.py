"""Which run a report is about."""

from datetime import datetime
from typing import Literal

import pandas as pd
from pydantic import BaseModel

# Han characters are drawn differently in each language.
LANGUAGES = {"kr": "ko", "jp": "ja"}


class Subject(BaseModel, frozen=True):
    name: str
    description: str
    market: str
    kind: Literal["published", "trial", "backtest"]
    as_of: datetime
    cutoff: datetime
    horizons: list[int]
    cost_bps: float
    settings_hash: str

    @property
    def day(self) -> pd.Timestamp:
        return pd.Timestamp(self.as_of)

    @property
    def language(self) -> str:
        return LANGUAGES.get(self.market, "en")
