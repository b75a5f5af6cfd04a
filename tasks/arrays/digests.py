"""Digests that tell up to which session two tables are the same."""

from itertools import accumulate

import numpy as np
import pandas as pd
import pyarrow as pa
import xxhash

from tasks.background import on_cores


def running_digests(table: pa.Table) -> pa.Table:
    """For each session of a table that is sorted by date, a digest of the rows up to its end."""
    days = table["date"].to_numpy()
    starts = np.flatnonzero(np.r_[len(days) > 0, days[1:] != days[:-1]])

    def by_session(name: str) -> list[bytes]:
        if name == "ticker":
            tickers = table[name].combine_chunks().dictionary_encode()
            values = pd.util.hash_array(tickers.dictionary.to_numpy(zero_copy_only=False))[tickers.indices.to_numpy()]
        else:
            values = table[name].to_numpy()
        return [xxhash.xxh3_128_digest(part.tobytes()) for part in np.split(values, starts)[1:]]

    sessions = map(b"".join, zip(*on_cores(by_session, table.column_names), strict=True))
    running = accumulate(sessions, lambda past, session: xxhash.xxh3_128_digest(past + session), initial=b"")
    return pa.table({"date": days[starts], "digest": [digest.hex() for digest in running][1:]})
