"""The stage that applies a listing file to the tickers in the user's price files."""

from storage.cache import Outputs
from storage.errors import DataError
from storage.schemas.common import notes_table
from storage.schemas.market import MEMBERS
from storage.tables import Ref, conform
from tasks.files.listing import UserFiles
from tasks.files.tickers import TickerIndex
from tasks.stage import stage
from tasks.universe.listing import read_listing
from tasks.wording import name_some


@stage("read listing", libraries=("charset-normalizer", "python-calamine"))
def apply_listing(members: Ref, file: UserFiles, provider: str, only_names: bool) -> Outputs:
    """The members that the listing has, with its names for them. With `only_names`, the others stay too."""
    path, held = file.folder / file.names[0], members.read()
    listing = read_listing(path, provider).set_index("ticker")["name"]
    listed_as = held["ticker"].map(TickerIndex(listing.index).find)
    is_kept = listed_as.notna() | only_names
    if not is_kept.any():
        raise DataError(
            f"universe.members: {path.name} lists {name_some(listing.index.tolist())}, and the prices have none of "
            f"them, but {name_some(held['ticker'].tolist())}: check that both are of one market."
        )
    others = held.loc[~is_kept, "ticker"].tolist()
    notes = [f"Left out, since {path.name} doesn't list them: {name_some(others)}."] if others else []
    named = held.assign(name=listed_as.map(listing).astype("str").fillna(held["name"]))
    return {"members": conform(named[is_kept], MEMBERS), "notes": notes_table(notes)}
