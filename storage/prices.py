"""The price store: a folder for each provider, so that no series is spliced, and a file for each ticker."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import xxhash
from filelock import FileLock

from storage.atomic import PARTIAL_SUFFIX
from storage.errors import StoreError
from storage.schemas.market import BAR_VALUES
from storage.schemas.stores import CORRECTIONS, STEADY_VALUES, STORED_BARS, UNAVAILABLE
from storage.tables import conform
from storage.versioned import read_versioned, revision_of, write_versioned

FORMAT = 1
STATE_KEY = b"afterbell.series"
UNAVAILABLE_FILE = "unavailable.parquet"
MAX_NAME_LENGTH = 120
# Lower case is escaped since some file systems ignore case. So are a dot at either end and Windows' device names.
UNSAFE = re.compile(r"[^A-Z0-9.-]|^[.-]|\.\Z|^(?=(?:CON|PRN|AUX|NUL|COM\d|LPT\d)(?:\.|\Z)).")


def safe_name(text: str) -> str:
    """A name that is valid and distinct on every file system: `BRK.B` stays, and `^GSPC` becomes `%5EGSPC`."""
    name = UNSAFE.sub(lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode()), text)
    if 0 < len(name) <= MAX_NAME_LENGTH:
        return name
    return f"{name[:MAX_NAME_LENGTH]}~{xxhash.xxh3_64_hexdigest(text.encode())}"


@dataclass(frozen=True)
class PriceHistory:
    """One ticker's bars. Both frames have the same dates as their index, and the columns BAR_VALUES."""

    quoted: pd.DataFrame
    steady: pd.DataFrame
    asked_from: pd.Timestamp  # the start of the longest download
    checked_on: pd.Timestamp  # the session of the latest whole download
    price_factor: float = 1.0  # steady over quoted, for open, high, low and close
    adjusted_factor: float = 1.0  # likewise, for adj_close

    @property
    def is_halted(self) -> bool:
        """Whether the last bar has no volume, range or move. An index or a fund may lack only the first two."""
        last, closes = self.quoted.iloc[-1], self.quoted["close"].tail(2)
        is_carried = math.isclose(closes.min(), closes.max(), rel_tol=1e-6) or last["high"] == 0
        return bool(last["volume"] == 0 and not last["high"] > last["low"] and is_carried)


@dataclass(frozen=True)
class PriceStore:
    folder: Path

    @classmethod
    def of(cls, pipeline_folder: Path, provider: str) -> PriceStore:
        return cls(pipeline_folder / "prices" / provider)

    def path(self, ticker: str) -> Path:
        return self.folder / "bars" / f"{safe_name(ticker)}.parquet"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The store's lock. Hold it to read a file, since Windows can't replace an open one, and to write it back."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock").acquire(poll_interval=0.005):
            yield

    def sweep(self) -> None:
        """Remove what killed writers left."""
        with self.locked():
            for leftover in self.folder.glob(f"*/.*{PARTIAL_SUFFIX}"):
                leftover.unlink()

    def read(self, ticker: str) -> PriceHistory | None:
        if not self.path(ticker).exists():
            return None
        table = read_versioned(self.path(ticker), FORMAT)
        state, frame = self._state(ticker, table), table.drop_columns("ticker").to_pandas().set_index("date")
        return PriceHistory(
            frame[BAR_VALUES],
            frame[STEADY_VALUES].set_axis(BAR_VALUES, axis="columns"),
            pd.Timestamp(state["asked_from"]),
            pd.Timestamp(state["checked_on"]),
            state["price_factor"],
            state["adjusted_factor"],
        )

    def write(self, ticker: str, history: PriceHistory) -> None:
        frame = pd.concat([history.quoted, history.steady.add_prefix("steady_")], axis="columns", sort=True)
        state = {
            "asked_from": f"{history.asked_from:%Y-%m-%d}",
            "checked_on": f"{history.checked_on:%Y-%m-%d}",
            "last_date": f"{frame.index[-1]:%Y-%m-%d}",
            "is_halted": history.is_halted,
            "price_factor": history.price_factor,
            "adjusted_factor": history.adjusted_factor,
        }
        table = conform(frame.assign(date=frame.index, ticker=ticker), STORED_BARS)
        write_versioned(self.path(ticker), table.replace_schema_metadata({STATE_KEY: json.dumps(state)}), FORMAT)

    def describe(self, ticker: str) -> dict[str, Any]:
        """The ticker's row of HOLDINGS, from the file's footer alone."""
        path = self.path(ticker)
        if not path.exists():
            return {"ticker": ticker}
        row = {"ticker": ticker, "revision": revision_of(path)}
        try:
            state = self._state(ticker, read_versioned(path, FORMAT, columns=[]))
        except StoreError as error:
            return {**row, "problem": str(error)}
        days = {name: pd.Timestamp(state[name]) for name in ("asked_from", "checked_on", "last_date")}
        return {**row, **days, "is_halted": state["is_halted"]}

    def steady_bars(self, ticker: str) -> pa.Table:
        """The ticker's bars on the basis on which they were first stored, as STEADY_BARS."""
        columns = ["date", "ticker", *STEADY_VALUES, "close"]
        table = read_versioned(self.path(ticker), FORMAT, columns).select(columns).replace_schema_metadata()
        return table.rename_columns(["date", "ticker", *BAR_VALUES, "quoted_close"])

    def corrections(self, ticker: str) -> pa.Table:
        path = self._corrections_path(ticker)
        return read_versioned(path, FORMAT).replace_schema_metadata() if path.exists() else CORRECTIONS.empty_table()

    def log_corrections(self, ticker: str, replaced: pd.DataFrame, found_on: pd.Timestamp) -> None:
        """Adds to the log. Call it before `write`: a crash between the two then repeats an entry, and loses none."""
        rows = conform(replaced.assign(date=replaced.index, ticker=ticker, found_on=found_on), CORRECTIONS)
        write_versioned(self._corrections_path(ticker), pa.concat_tables([self.corrections(ticker), rows]), FORMAT)

    def unavailable(self) -> pd.DataFrame:
        """The tickers of which the provider had nothing, as UNAVAILABLE."""
        try:
            table = read_versioned(self.folder / UNAVAILABLE_FILE, FORMAT)
        except StoreError:
            # The file only spares requests, so without it everyone is asked for again.
            table = UNAVAILABLE.empty_table()
        rows: pd.DataFrame = table.to_pandas()
        return rows

    def mark_unavailable(self, tickers: list[str], day: pd.Timestamp) -> None:
        with self.locked():
            rows = pd.concat([self.unavailable(), pd.DataFrame({"ticker": tickers, "unavailable_on": day})])
            table = conform(rows.drop_duplicates("ticker", keep="last"), UNAVAILABLE)
            write_versioned(self.folder / UNAVAILABLE_FILE, table, FORMAT)

    def _corrections_path(self, ticker: str) -> Path:
        return self.folder / "corrections" / self.path(ticker).name

    def _state(self, ticker: str, table: pa.Table) -> dict[str, Any]:
        if STATE_KEY not in (table.schema.metadata or {}):
            raise StoreError(f"{self.path(ticker)} was saved by another program: restore it, or move it away.")
        state: dict[str, Any] = json.loads(table.schema.metadata[STATE_KEY])
        return state
