"""Saves small files and reads them as the stages do."""

import io
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa

from tasks.sources.files.listing import scan_files
from tasks.sources.files.news import read_news_files
from tasks.sources.files.prices import read_price_files
from tasks.sources.files.settings import ColumnSettings, FileSettings
from tests.notes import worded


def save(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def archive(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        for name, member in files.items():
            packed.writestr(name, member)
    return content.getvalue()


def saved_by(write, *args, **options):
    write(*args, content := io.BytesIO(), **options)
    return content.getvalue()


def read_prices(path, tickers=(), columns=None, **settings):
    outputs = read_price_files(
        scan_files(path), list(tickers), ColumnSettings(**columns or {}), FileSettings(**settings)
    )
    outputs["bars"] = pa.concat_tables(outputs["bars"])
    return {name: table.to_pandas() for name, table in outputs.items()} | {"notes": worded(outputs["notes"])}


def read_news(path, members=("AAPL", "MSFT"), zone="America/New_York", columns=None, **settings):
    names = members if isinstance(members, dict) else dict.fromkeys(members)
    listing = pa.table({"ticker": list(names), "name": list(names.values())})
    outputs = read_news_files(
        scan_files(path), listing, zone, ColumnSettings(**columns or {}), FileSettings(**settings)
    )
    return {name: table.to_pandas() for name, table in outputs.items()} | {"notes": worded(outputs["notes"])}


def rows(frame, *columns):
    """As tuples, with days as YYYY-MM-DD and None for what is missing."""
    if "date" in frame:
        frame = frame.assign(date=frame["date"].dt.strftime("%Y-%m-%d"))
    return [tuple(None if pd.isna(cell) else cell for cell in row) for row in frame[list(columns)].to_numpy(object)]


def warnings(outputs):
    return " ".join(outputs["notes"].query("is_warning")["message"])
