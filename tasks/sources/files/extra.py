"""Reads the user's tables of other figures, such as fundamentals, which are dated by when each value was known."""

from itertools import islice

import numpy as np
import pandas as pd

from storage.errors import DataError
from tasks.sources.files.dates import is_date
from tasks.sources.files.header import Header, NoTableError, is_index
from tasks.sources.files.limits import MAX_HEADER_ROW
from tasks.sources.files.listing import UserFiles
from tasks.sources.files.news import REST_OF_DAY, publication_times
from tasks.sources.files.numbers import find_decimal_mark, read_ratios
from tasks.sources.files.reading import Table, find_tables, read_each, undated_rows
from tasks.sources.files.settings import RESERVED_COLUMNS, ColumnSettings, FileSettings
from tasks.sources.files.sheet import Row, Sheet, excerpt, pad
from tasks.sources.files.tickers import TickerIndex, ticker_of_file
from tasks.sources.files.vocabulary import find_roles, header_key
from tasks.wording import name_some

# As header keys, in order of preference.
KNOWN_ON = (
    *("knownon", "known", "knowndate", "availableon", "availabledate", "available", "asof", "asofdate", "datekey"),
    *("filed", "filedon", "filingdate", "announced", "announcementdate", "rdq", "published", "publishedat"),
    *("releasedate", "discloseddate", "공시일", "공시일자", "발표일", "접수일자", "開示日", "発表日", "公表日"),
)
# A figure is known only weeks after the period that it is about.
PERIOD_ENDS = ("periodend", "periodenddate", "period", "fiscaldateending", "quarterend", "datadate", "결산일", "決算日")
SAMPLE_ROWS = 6


def read_extra_files(
    files: UserFiles, tickers: list[str], closes: pd.Series, timezone: str, settings: FileSettings
) -> pd.DataFrame:
    """A row for each of the files', by `date` and `ticker`, which is null for a figure of the whole market.

    `closes` has each session's closing time. A value with a later time of day is known at the next.
    """
    index, settings = TickerIndex(tickers), settings.model_copy(update={"news_timezone": ""})

    def read(name: str, sheets: list[Sheet]) -> list[pd.DataFrame]:
        tables, _ = find_tables(sheets, name, _find_header)
        return [_read_table(name, table, index, closes, timezone, settings) for table in tables]

    frames = []
    for _, result in read_each(files, "Reading extra", settings.encodings, read):
        if isinstance(result, DataError):
            raise DataError(f"extra: {result}")
        frames += result
    return pd.concat(frames).sort_values("known_at", kind="stable").drop(columns="known_at")


def _find_header(sheet: Sheet) -> Header:
    rows = list(islice(sheet.rows(), MAX_HEADER_ROW + SAMPLE_ROWS))
    for number, cells in enumerate(rows[:MAX_HEADER_ROW]):
        below = [pad(row, len(cells)) for row in rows[number + 1 : number + 1 + SAMPLE_ROWS] if any(row)]
        if sum(map(bool, cells)) < 2 or any(map(is_date, cells)) or not below or not any(map(is_date, below[0])):
            continue
        # A row of units may stand between the header and the figures.
        if number and not _names_keys(cells) and _names_keys(rows[number - 1]):
            cells = pad(rows[number - 1], len(cells))
        found = find_roles(cells, ColumnSettings())
        roles = {role: found[role][0] for role in ("ticker", "time") if role in found}
        dated = [column for column in range(len(cells)) if column not in roles.values() and _holds_dates(below, column)]
        if dated:
            date = _known_on(cells, dated)
            others = {str(column): column for column in dated if column != date}
            return Header(number, cells, number + 1, roles | {"date": date} | others)
    raise NoTableError(
        "no header row stands above rows with dates: head the columns date, ticker and each figure's name."
    )


def _names_keys(cells: Row) -> bool:
    return bool(
        {"date", "ticker"} & find_roles(cells, ColumnSettings()).keys() or {*map(header_key, cells)} & {*KNOWN_ON}
    )


def _holds_dates(rows: list[Row], column: int) -> bool:
    cells = [row[column] for row in rows if row[column]]
    # Some amounts read as dates, but not row after row.
    return 2 * sum(map(is_date, cells)) > len(cells)


def _known_on(header: Row, dated: list[int]) -> int:
    keys = {header_key(header[column]): column for column in dated}
    if named := [keys[key] for key in KNOWN_ON if key in keys]:
        return named[0]
    if len(others := [column for key, column in keys.items() if key not in PERIOD_ENDS]) == 1:
        return others[0]
    raise DataError(
        f"its dates are headed {excerpt(', '.join(header[column] for column in dated))}, which doesn't say when "
        "each value was known: head that column known_on."
    )


def _read_table(
    name: str, table: Table, index: TickerIndex, closes: pd.Series, timezone: str, settings: FileSettings
) -> pd.DataFrame:
    header = table.header
    body = table.sheet.body(header.start, len(header.cells))
    known_at = publication_times(header, body, timezone, settings)
    if undated := undated_rows(header, body, np.where(known_at.isna(), np.nan, 0)):
        raise DataError(f"{undated[0]}: give every row the day on which it was known.")
    local = known_at.tz_convert(timezone).tz_localize(None)
    days = local.normalize()
    is_late = (local - days != REST_OF_DAY) & (known_at > pd.DatetimeIndex(closes.reindex(days)))

    columns = [
        column for column, cell in enumerate(header.cells) if column not in header.roles.values() and not is_index(cell)
    ]
    mark = find_decimal_mark(
        [body.columns[column] for column in columns],
        [],
        settings.decimal_mark,
        "" if table.sheet.separator == ";" else ".",
    )
    values = pd.DataFrame({header.cells[column]: read_ratios(body.columns[column], mark) for column in columns})
    values = values.dropna(axis="columns", how="all")
    if values.empty:
        raise DataError("it has no column of numbers: add one, or remove the file.")
    if taken := set(values) & {*RESERVED_COLUMNS, "known_at"}:
        raise DataError(f"its column {min(taken)} has a name of afterbell's own: rename it.")

    rows = values.assign(date=days + pd.to_timedelta(is_late.astype(int), "D"), known_at=known_at)
    if "ticker" not in header.roles:
        return rows.assign(ticker=pd.Series(index.find(ticker_of_file(name)), rows.index, "str"))[known_at.notna()]
    spelled = pd.Series(body.text(header.roles["ticker"]).to_pandas(), dtype="str")
    rows["ticker"] = spelled.map({text: index.find(text) for text in spelled.unique()}).astype("str")
    if rows["ticker"].isna().all():
        raise DataError(
            f"none of its tickers ({name_some(spelled.unique().tolist())}) has prices: check their spelling."
        )
    return rows[known_at.notna() & rows["ticker"].notna()]
