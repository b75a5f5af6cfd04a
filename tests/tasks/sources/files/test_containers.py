import gzip
import json

import pandas as pd
import pytest

from storage.errors import DataError
from tests.tasks.sources.files.reading import archive, read_news, read_prices, rows, save, saved_by, warnings

BARS = [("ABC", "2024-01-12", 1.125, 5000), ("ABC", "2024-01-16", 1050, 7000)]
FRAME = pd.DataFrame(BARS, columns=["ticker", "Date", "Close", "Volume"]).drop(columns="ticker")
CSV = FRAME.to_csv(index=False).encode()
INDEXED = FRAME.assign(Date=pd.to_datetime(FRAME["Date"])).set_index("Date")
RECORDS = FRAME.to_dict("records")
SECONDS = [1705069800, 1705415400]
LETTERS = [
    {"t": time * 1000, "o": 1, "h": 1, "l": 1, "c": close, "v": volume, "vw": 1}
    for time, (_, _, close, volume) in zip(SECONDS, BARS, strict=True)
]
QUOTES = {"close": [1.125, 1050], "volume": [5000, 7000]}
FILES = {
    "ABC.csv.gz": gzip.compress(CSV),
    "all.zip": archive({"us/ABC.csv": CSV, "__MACOSX/us/._ABC.csv": b"x", "README.txt": b"x"}),
    "ABC.zip": archive({"prices.csv.gz": gzip.compress(CSV)}),
    "ABC.txt": archive({"prices.csv": CSV}),
    "ABC.feather": saved_by(FRAME.to_feather),
    "ABC.jsonl": FRAME.to_json(orient="records", lines=True),
    "ABC.json.gz": gzip.compress(json.dumps(RECORDS).encode("utf_8_sig")),
    **{
        f"{orient}/ABC.json": INDEXED.to_json(orient=orient, date_format="iso")
        for orient in ("columns", "index", "split", "table")
    },
    "rows/ABC.json": json.dumps([list(FRAME), *(bar[1:] for bar in BARS)]),
    "numbered/ABC.json": FRAME.to_json(),
    "wrapped.json": json.dumps({"symbol": "ABC", "date": "2024-01-17", "historical": RECORDS}),
    "keyed.json": json.dumps({"bars": {"ABC": LETTERS}, "next": None}),
    "named in each row.json": json.dumps({"results": [{"T": "ABC", **bar} for bar in LETTERS]}),
    "dated.json": json.dumps(
        {"Meta": {"2. Symbol": "ABC"}, "Series": {day: {"4. close": f"{c}0", "5. volume": v} for _, day, c, v in BARS}}
    ).replace("10500", "1050"),
    "chart.json": json.dumps(
        {"chart": {"result": [{"meta": {"symbol": "ABC"}, "timestamp": SECONDS, "indicators": {"quote": [QUOTES]}}]}}
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_a_container_gives_the_same_bars(tmp_path, name):
    read = read_prices(save(tmp_path, {name: FILES[name]}))
    assert rows(read["bars"], "ticker", "date", "close", "volume") == BARS
    assert not warnings(read)


def test_a_bad_file_in_a_zip_costs_only_its_ticker(tmp_path):
    read = read_prices(save(tmp_path, {"all.zip": archive({"A.csv": CSV, "B.csv": b"", "C.csv": CSV})}))
    assert set(read["bars"]["ticker"]) == {"A", "C"}
    assert "all.zip/B.csv: it is empty" in warnings(read)


def test_news_may_be_json_with_a_list_of_tickers(tmp_path):
    story = {"tickers": ["AAPL", "MSFT"], "content": {"title": "Up", "pubDate": "2024-01-09T15:00:00Z"}}
    news = read_news(save(tmp_path, {"news.jsonl": json.dumps(story)}))["news"]
    assert rows(news, "ticker", "text") == [("AAPL", "Up"), ("MSFT", "Up")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(CSV)[:-12], "can't be read"),
        (saved_by(FRAME.to_feather)[:-30], "can't be read"),
        ('{"date": "2024-01-02", "close": 1}\n{"date": ', "line 2 is not valid JSON"),
        ('{"Note": "Too many requests"}', "Note"),
        ("일자,종가\n2024-01-02,1\n".encode("cp949"), "files.encodings"),
        ("日付,終値\n2024-01-02,1\n".encode("cp932"), "files.encodings"),
    ],
    ids=["gzip", "Feather", "JSON Lines", "an error reply", "Korean under us", "Japanese under us"],
)
def test_a_file_that_does_not_open_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(DataError, match=f"A.csv: .*({cause})"):
        read_prices(save(tmp_path, {"A.csv": content}))
