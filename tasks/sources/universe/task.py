"""The stages that say who the members are."""

from pathlib import Path

import pandas as pd

from storage.cache import Outputs
from storage.members import members_table
from storage.notes import note_rows, quality_table
from storage.tables import Ref
from tasks.sources.files.listing import UserFiles
from tasks.sources.files.settings import FileSettings
from tasks.sources.prices.settings import SourceSettings
from tasks.sources.universe.history import recorded_members, update_members
from tasks.sources.universe.listing import read_listing
from tasks.sources.universe.own_prices import MatchedListing
from tasks.sources.universe.settings import UniverseSettings
from tasks.stage import stage


@stage("list members", is_volatile=True)
def list_members(
    folder: Path,
    tickers: list[str],
    universe: UniverseSettings,
    source: SourceSettings,
    files: FileSettings,
    day: pd.Timestamp,
    is_trial: bool,
) -> Outputs:
    """Every stored listing, with tonight's. When a listing can't be downloaded, the last good one stays in force."""
    history, warnings = update_members(folder, tickers, universe, source, files, day, is_trial)
    return {"members": members_table(history), "notes": note_rows(warnings)}


@stage("stored members", is_volatile=True)
def stored_members(
    folder: Path, tickers: list[str], universe: UniverseSettings, provider: str, files: FileSettings
) -> Outputs:
    """Every stored listing."""
    history = recorded_members(folder, tickers, universe, provider, files)
    return {"members": members_table(history), "notes": note_rows([])}


@stage("read listing", libraries=("chardet", "python-calamine"))
def apply_listing(
    members: Ref,
    bars: Ref,
    file: UserFiles,
    saved_on: pd.Timestamp,
    provider: str,
    files: FileSettings,
    only_names: bool,
) -> Outputs:
    """Which of the price files' tickers are members on which days, under the listing's names."""
    path = file.folder / file.names[0]
    matched = MatchedListing.of(path.name, read_listing(path, provider, files), members.read())
    membership = matched.names_only() if only_names else matched.narrow(bars, saved_on)
    return {
        "members": members_table(membership.members),
        "quality": quality_table(membership.findings),
        "notes": note_rows(membership.notes),
    }
