import csv
import io
import random
from datetime import date

import pandas as pd
import pytest

from tests.tasks.sources.files.reading import read_news, read_prices, rows, save, workbook

HEADERS = {
    "cp1252": {"date": "Date", "ticker": "Symbol", "open": "Open", "close": "Close", "volume": "Volume"},
    "cp949": {"date": "일자", "ticker": "티커", "open": "시가", "close": "종가", "volume": "거래량"},
    "cp932": {"date": "日付", "ticker": "コード", "open": "始値", "close": "終値", "volume": "出来高"},
}
DATES = ["%Y-%m-%d", "%Y%m%d", "%Y.%m.%d", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d-%B-%Y", "%F 00:00:00+09:00"]
NUMBERS = [
    lambda value: f"{value}",
    lambda value: f"{value:,.2f}",
    lambda value: f"${value:,.2f}",
    lambda value: f"{value:.2f}".replace(".", ","),
    lambda value: f"{value:,.2f}".translate(str.maketrans(",.", ".,")),
]
TICKERS = ["005930", "130A", "NA", "BRK.B", "^GSPC", "CON", "LOW", "OPEN", "A", "7203.T"]


def random_bars(rng):
    days = pd.bdate_range(date(rng.randint(1995, 2025), rng.randint(1, 12), rng.randint(1, 28)), periods=25)
    scale = 10 ** rng.randint(1, 6)
    return [
        {"date": day, "ticker": ticker, "volume": rng.randrange(10**8)}
        | {name: round(rng.uniform(0.1, 1) * scale, 2) for name in ("open", "close")}
        for ticker in sorted(rng.sample(TICKERS, rng.randint(2, 4)))
        for day in days
    ]


def random_files(rng, bars, shape, encoding):
    number, pattern = rng.choice(NUMBERS), rng.choice(DATES)
    names, case = HEADERS[encoding], rng.choice([str, str.upper, str.lower])
    cells = pd.DataFrame(bars[:: rng.choice([1, -1])])
    cells = cells.assign(date=cells["date"].dt.strftime(pattern), **cells[["open", "close", "volume"]].map(number))
    cells = cells[rng.sample(list(cells), len(names))]
    if shape == "wide":
        wide = cells.pivot(index="date", columns="ticker", values="close").loc[cells["date"].unique()]
        tables = {"closes": wide.reset_index()}
    elif shape == "long":
        tables = {"all": cells}
    else:
        tables = {ticker: own.drop(columns="ticker") for ticker, own in cells.groupby("ticker")}
    return {
        f"{name}.csv": random_save(
            rng, [[case(names[one]) if one in names else one for one in table], *table.to_numpy().tolist()], encoding
        )
        for name, table in tables.items()
    }


def random_save(rng, lines, encoding):
    if rng.random() < 0.3:
        lines = [[str(number - 1) if number else "", *line] for number, line in enumerate(lines)]
    lines = rng.choice([[], [["Daily prices"], []], [["Exported", "2025-12-30"]]]) + lines
    lines += rng.choice([[], [[], ["Source: a broker"]]])
    if rng.random() < 0.15:
        return workbook(Sheet1=lines)
    csv.writer(
        text := io.StringIO(),
        delimiter=rng.choice(",;\t|"),
        quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
        lineterminator=rng.choice(["\n", "\r\n"]),
    ).writerows(lines)
    return text.getvalue().encode(rng.choice([encoding, "utf_8", "utf_8_sig", "utf_16"]))


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize("shape", ["long", "wide", "per ticker"])
def test_a_random_table_in_a_random_layout_reads_back_equal(tmp_path, shape, seed):
    rng = random.Random(f"{shape} {seed}")
    bars = random_bars(rng)
    columns = ["ticker", "date", "close", *([] if shape == "wide" else ["open", "volume"])]
    encoding = rng.choice(list(HEADERS))
    read = read_prices(save(tmp_path, random_files(rng, bars, shape, encoding)), encodings=[encoding])
    assert rows(read["bars"], *columns) == rows(pd.DataFrame(bars), *columns)


@pytest.mark.parametrize("seed", range(30))
def test_a_randomly_damaged_file_costs_no_other_file(tmp_path, seed):
    rng = random.Random(seed)
    bars = pd.DataFrame(random_bars(rng)).assign(title="Up")
    rng.choice([bars.to_csv, bars.to_csv, bars.to_excel, bars.to_parquet])(saved := io.BytesIO())
    content = bytearray(saved.getvalue())
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(rng.choice([60, len(content)]))
        content[start : start + rng.randint(0, 3)] = rng.choice([b",", b'"', b"\n", b"99", rng.randbytes(2)])
    save(tmp_path, {"damaged.csv": bytes(content), "MSFT.csv": "date,close,title\n2024-01-02,7,Sound\n"})
    assert ("MSFT", 7) in rows(read_prices(tmp_path)["bars"], "ticker", "close")
    assert ("MSFT", "Sound") in rows(read_news(tmp_path)["news"], "ticker", "text")
