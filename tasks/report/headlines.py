"""Each ticker's latest headlines, and the market's."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from storage.tables import Ref
from tasks.report.packing import Json, numbers
from tasks.sources.files.news import REST_OF_DAY

SEARCH = pd.DateOffset(months=4)
PER_TICKER = 5
MAX_CHARACTERS = 200
MAX_BYTES = 4_000_000
BYTES_AROUND_TEXT = 40
# These are written as \u003c and the like.
ESCAPED, BYTES_TO_ESCAPE = r"""[<>&'"\\\x00-\x1f]""", 5
MARKET = -1


def describe_headlines(headlines: Ref | None, tickers: pd.Index, as_of: pd.Timestamp, timezone: str) -> Json | None:
    """Lists of [published, text, sentiment, is_after_close], newest first, by the ticker's position or "market"."""
    if headlines is None:
        return None
    table = headlines.arrow(filters=[("date", ">", as_of - SEARCH), ("date", "<=", as_of)])
    rows = table.select(["date", "ticker", "published_at"]).to_pandas()
    rows = rows[rows["ticker"].isna() | rows["ticker"].isin(tickers)]
    rows = rows.assign(owner=tickers.get_indexer(rows["ticker"]))
    rows = rows.sort_values(["date", "published_at"], ascending=False, kind="stable")
    rows["age"] = rows.groupby("owner").cumcount()
    # Every ticker's newest comes before any ticker's second, so the size limit takes the oldest.
    rows = rows[rows["age"] < PER_TICKER].sort_values("age", kind="stable")
    chosen = table.take(rows.index.to_numpy())
    texts = _shortened(chosen["text"])
    sizes = pc.binary_length(texts).to_numpy() + BYTES_TO_ESCAPE * pc.count_substring_regex(texts, ESCAPED).to_numpy()
    count = int(((sizes + BYTES_AROUND_TEXT).cumsum() <= MAX_BYTES).sum())

    described: Json = {}
    sentiment, is_after_close = numbers(chosen["sentiment"].to_numpy(), 2), chosen["is_after_close"].to_pylist()
    items = zip(_published(rows, timezone), texts.to_pylist(), sentiment, is_after_close, strict=True)
    for owner, item in zip(rows["owner"].head(count), items, strict=False):
        described.setdefault("market" if owner == MARKET else str(owner), []).append(item)
    return described


def _published(rows: pd.DataFrame, timezone: str) -> list[str]:
    """The times of publication by the exchange's clock, without a time where the source gave only a day."""
    local = rows["published_at"].dt.tz_convert(timezone).dt.tz_localize(None).fillna(rows["date"] + REST_OF_DAY)
    has_time = local - local.dt.normalize() != REST_OF_DAY
    return list(local.dt.strftime("%Y-%m-%dT%H:%M").where(has_time, local.dt.strftime("%Y-%m-%d")))


def _shortened(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    cut = pc.binary_join_element_wise(pc.utf8_slice_codeunits(texts, 0, MAX_CHARACTERS), "…", "")
    return pc.if_else(pc.greater(pc.utf8_length(texts), MAX_CHARACTERS), cut, texts)
