"""Reads only the lines that were added to a ticker's file since it was last read.

How a date or a number is read depends on the whole file. So only a plain file gets a bookmark, and only lines that
leave it plain are read from there. Any other file is read whole, and the result is the same either way.
"""

import json
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from storage.schemas.files import BOOKMARKS
from storage.schemas.market import BAR_VALUES
from storage.tables import Ref, Refs
from tasks.arrays.grid import Array
from tasks.background import in_background, on_cores
from tasks.sources.files.bars import PriceTable, TickerBars
from tasks.sources.files.dates import YMD, as_datetime, read_stamp
from tasks.sources.files.delimited import SAMPLE_BYTES, DelimitedSheet
from tasks.sources.files.header import ROWS_BELOW, Header
from tasks.sources.files.sheet import Sheet
from tasks.sources.files.tickers import file_stem
from tasks.sources.files.vocabulary import THOUSANDS, vendor_of

# Line by line, more would take longer than the whole file.
MAX_NEW_LINES = 50
DATE, WHOLE, DECIMAL = map(re.compile, (rb"20\d\d-\d\d-\d\d", rb"\d{1,20}", rb"\d{1,20}(\.\d+)?"))


@dataclass(frozen=True)
class Bookmark:
    """A plain table, and the text that it was read from."""

    table: PriceTable
    length: int
    digest: str

    @classmethod
    def of(cls, table: PriceTable, sheet: Sheet) -> Bookmark | None:
        if not (table.is_plain and isinstance(sheet, DelimitedSheet)):
            return None
        text, [bars], [fields] = sheet.content, table.parts, table.header.fields.values()
        # The separator and the header are found from the top of the text.
        if len(text) < SAMPLE_BYTES or len(bars.days) <= ROWS_BELOW or b'"' in text or not text.endswith(b"\n"):
            return None
        is_scaled = "volume" in fields and THOUSANDS.search(table.header.cells[fields["volume"]])
        may_be_yearly = file_stem(bars.source) == str(as_datetime(bars.days[0]).year)
        if is_scaled or may_be_yearly or "close" not in fields:
            return None
        return cls(table, len(text), xxhash.xxh3_128_hexdigest(text))


def bookmark_table(bookmarks: list[Bookmark], joined: dict[str, TickerBars]) -> pa.Table:
    """The bookmarks of the files whose bars stand unchanged among `joined`, which are saved in that order."""
    by_file, rows, first_row = {mark.table.layout["file"]: mark for mark in bookmarks}, [], 0
    for bars in joined.values():
        if (mark := by_file.get(bars.source)) and mark.table.parts[0] is bars:
            text = {"file": bars.source, "length": mark.length, "digest": mark.digest}
            style = {"header": json.dumps(vars(mark.table.header)), "has_decimals": mark.table.has_decimals}
            names = {key: getattr(bars, key) for key in ("ticker", "security", "name", "share_class")}
            rows.append(text | style | names | {"first_row": first_row})
        first_row += len(bars.days)
    return pa.Table.from_pylist(rows, BOOKMARKS)


class EarlierReading:
    """What the same settings made of the files as they were before."""

    def __init__(self, outputs: Refs) -> None:
        self._numbers = in_background(lambda: _read_numbers(outputs["bars"]))
        layouts = outputs["layouts"].arrow().to_pylist()
        self._layouts, files = {row["file"]: row for row in layouts}, Counter(row["file"] for row in layouts)
        # An archive may hold two files of one name.
        self._bookmarks = {
            row["file"]: row for row in outputs["bookmarks"].arrow().to_pylist() if files[row["file"]] == 1
        }

    def continued(self, name: str, sheet: Sheet) -> PriceTable | None:
        """The file's table, if it is the text that was read before, followed by nothing but plain lines."""
        if not ((mark := self._bookmarks.get(name)) and isinstance(sheet, DelimitedSheet)):
            return None
        text, length = sheet.content, mark["length"]
        if xxhash.xxh3_128_hexdigest(memoryview(text)[:length]) != mark["digest"]:
            return None
        header, layout = Header(**json.loads(mark["header"])), self._layouts[name]
        *_, last_line = text[text.rfind(b"\n", 0, length - 1) + 1 : length].splitlines()
        lines = [last_line, *text[length:].splitlines()]
        new = _read_lines(lines, sheet.separator, header, DECIMAL if mark["has_decimals"] else WHOLE)
        if new is None:
            return None
        earlier = self._numbers.result()[:, mark["first_row"] : mark["first_row"] + layout["bars"]]
        numbers = np.concatenate([earlier, new[:, 1:]], axis=1)
        names: dict[str, Any] = {key: mark[key] for key in ("name", "security", "share_class")}
        bars = TickerBars(mark["ticker"], name, numbers[0], numbers[1:], {}, vendor_of(header.cells), **names)
        layout = layout | {"bars": len(bars.days), "last_date": as_datetime(bars.days[-1])}
        return PriceTable(header, [bars], [], layout, is_plain=True, has_decimals=mark["has_decimals"])


def _read_numbers(bars: Ref) -> Array:
    """The day and BAR_VALUES, by bars."""
    numbers = np.empty((1 + len(BAR_VALUES), bars.rows))

    def read(row: int, name: str) -> None:
        cells = bars.arrow([name])[name]
        values = cells.cast(pa.date32()).cast(pa.int32()) if name == "date" else cells
        np.concatenate([chunk.to_numpy(zero_copy_only=False) for chunk in values.chunks], out=numbers[row])

    on_cores(lambda column: read(*column), enumerate(["date", *BAR_VALUES]))
    return numbers


def _read_lines(lines: list[bytes], separator: str, header: Header, number: re.Pattern[bytes]) -> Array | None:
    """The day and BAR_VALUES, by lines. None unless each has a later day, plain numbers and the first line's names."""
    if len(lines) > MAX_NEW_LINES + 1 or any(b'"' in line for line in lines):
        return None
    rows, [fields] = [line.split(separator.encode()) for line in lines], header.fields.values()
    date, priced = header.roles["date"], [fields.get(role) for role in BAR_VALUES]
    naming = [column for column in header.roles.values() if column != date]
    read, last_day = [], 0
    for cells in rows:
        if len(cells) != len(header.cells) or any(cells[column] != rows[0][column] for column in naming):
            return None
        day = read_stamp(cells[date].decode()).days[YMD] if DATE.fullmatch(cells[date]) else None
        if not (day and day > last_day and all(column is None or number.fullmatch(cells[column]) for column in priced)):
            return None
        read.append([last_day := day, *(np.nan if column is None else float(cells[column]) for column in priced)])
    return np.array(read).T
