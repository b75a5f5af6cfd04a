"""The stages that say who the members are."""

from pathlib import Path

import pandas as pd

from storage.cache import Outputs
from storage.schemas.common import notes_table
from storage.schemas.market import MEMBERS
from storage.tables import conform
from tasks.prices.settings import SourceSettings
from tasks.stage import stage
from tasks.universe.history import recorded_members, update_members
from tasks.universe.settings import UniverseSettings


@stage("list members", is_volatile=True)
def list_members(
    folder: Path,
    tickers: list[str],
    universe: UniverseSettings,
    source: SourceSettings,
    day: pd.Timestamp,
    is_trial: bool,
) -> Outputs:
    """Every stored listing, with tonight's. When a listing can't be downloaded, the last good one stays in force."""
    history, warnings = update_members(folder, tickers, universe, source, day, is_trial)
    return {"members": conform(history, MEMBERS), "notes": notes_table(warnings=warnings)}


@stage("stored members", is_volatile=True)
def stored_members(folder: Path, tickers: list[str], universe: UniverseSettings, provider: str) -> Outputs:
    """Every stored listing."""
    return {"members": conform(recorded_members(folder, tickers, universe, provider), MEMBERS), "notes": notes_table()}
