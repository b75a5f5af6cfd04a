"""`afterbell check`: how price files are read, and what is wrong in them. Needs no Prefect server."""

from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pyarrow as pa
from rich.console import Console

from flows.cli.tables import grouped_table, plain, print_notes
from flows.config import Config
from storage.cache import StageCache
from storage.errors import SettingsError
from storage.export import check_export_path, export_table
from storage.notes import read_notes
from storage.schemas.market import BARS
from tasks.messages import quality_in_words
from tasks.panel.task import build_panel
from tasks.sources.calendar import list_sessions
from tasks.sources.files.listing import scan_files
from tasks.sources.files.task import read_prices
from tasks.wording import name_some

LAYOUT_KEYS = ["shape", "columns", "date_order", "decimal_mark", "is_newest_first"]
DETAILS_SHOWN = 3
UNUSED_SHOWN = 50


def check_files(path: Path, config: Config, output: Path | None, quality_output: Path | None, console: Console) -> None:
    files = scan_files(path)
    for target in filter(None, (output, quality_output)):
        check_export_path(target)
        if target.resolve() in {(files.folder / name).resolve() for name in files.names}:
            raise SettingsError(f"{target} is one of the files being checked: write to another path.")
    with TemporaryDirectory() as folder:
        cache = StageCache(Path(folder))
        read, _ = read_prices.execute(cache, files, config.tickers, config.columns, config.files)
        calendar, _ = list_sessions.execute(cache, config.calendar, config.extra_closures, date.today().year + 1)
        cleaned, _ = build_panel.execute(cache, read["bars"], calendar["sessions"], config.exclude)

        _print_layouts(read["layouts"].read(), console)
        console.print(f"{cleaned['panel'].rows:,} of {read['bars'].rows:,} bars are usable.\n")
        quality = quality_in_words(pa.concat_tables([read["quality"].arrow(), cleaned["quality"].arrow()]))
        _print_quality(quality.to_pandas(), console)
        print_notes(read_notes(read["notes"].arrow()) + read_notes(cleaned["notes"].arrow()), console)
        if output:
            export_table(iter([read["bars"].arrow(BARS.names)]), output)
            console.print(plain(f"Bars as read: {output.absolute()}"), soft_wrap=True)
        if quality_output:
            export_table(iter([quality]), quality_output)
            console.print(plain(f"Data quality: {quality_output.absolute()}"), soft_wrap=True)


def _print_layouts(layouts: pd.DataFrame, console: Console) -> None:
    readable = layouts[layouts["problem"].isna()]
    for (shape, columns, order, mark, is_newest_first), group in readable.groupby(LAYOUT_KEYS, dropna=False):
        tickers = group["tickers"].explode().dropna().unique().tolist()
        span = f", {group['first_date'].min():%Y-%m-%d} to {group['last_date'].max():%Y-%m-%d}" if tickers else ""
        lines = [
            f"{group['bars'].sum():,.0f} bars of {name_some(tickers)}{span}",
            f"{shape}, {'newest' if is_newest_first else 'oldest'} first; dates {order}; decimal mark {mark}",
            columns,
        ]
        if unused := group["unused"].explode().dropna().unique().tolist():
            lines.append(f"not used: {name_some(unused, UNUSED_SHOWN)}")
        console.print(
            plain(name_some(group["file"].tolist(), 3), "bold"), *(plain(f"  {line}") for line in lines), sep="\n"
        )


def _print_quality(quality: pd.DataFrame, console: Console) -> None:
    if quality.empty:
        console.print("Nothing needed repair.")
        return
    console.print(grouped_table("Repaired or left out", quality, ["kind", "action"]), "")
    for row in quality.groupby("kind").tail(DETAILS_SHOWN).sort_values("kind", kind="stable").itertuples():
        place = [row.ticker, None if pd.isna(row.date) else f"{row.date:%Y-%m-%d}"]
        where = " ".join(part for part in place if isinstance(part, str))
        console.print(plain(f"{row.kind}, {where}: {row.detail}", "dim"), soft_wrap=True)
