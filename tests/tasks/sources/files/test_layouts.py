import io
from datetime import datetime

import pandas as pd
import pytest

from flows.config.layers import compose
from storage.errors import DataError, SettingsError
from tests.tasks.sources.files.reading import read_prices, rows, save, warnings, workbook

COLUMNS = ("date", "open", "high", "low", "close", "volume")
BARS = [("2024-01-12", 1010, 1040, 1000, 1020.5, 5000), ("2024-01-16", 1021, 1060, 1015, 1050, 76_700_000)]
BODY = "2024-01-12,1010,1040,1000,1020.5,5000\n2024-01-16,1021,1060,1015,1050,76700000\n"
PLAIN = "Date,Open,High,Low,Close,Volume\n" + BODY
KOREAN = "일자,시가,고가,저가,종가,거래량\n" + BODY
JAPANESE = "日付,始値,高値,安値,終値,出来高\n" + BODY
LAYOUTS = {
    "capitals and spaces": " DATE , OPEN , HIGH , LOW , CLOSE , VOLUME \n" + BODY,
    "Korean Windows": KOREAN.replace("\n", "\r\n").encode("cp949"),
    "Korean in UTF-8": KOREAN,
    "Japanese Windows": JAPANESE.encode("cp932"),
    "Japanese Unix": JAPANESE.encode("euc_jp"),
    "Excel's Unicode text": KOREAN.replace(",", "\t").encode("utf_16"),
    "Excel's UTF-8": JAPANESE.encode("utf_8_sig"),
    "old Mac line ends": PLAIN.replace("\n", "\r"),
    "titles and a footer": "Price history, daily\nFrom:,2024-01-12\n\n"
    + PLAIN
    + "\nTotal,,,,,76705000\nSource: broker",
    "a separator line": "sep=;\n" + PLAIN.replace(",", ";"),
    "a repeated header": PLAIN.replace("\n2024-01-16", "\nDate,Open,High,Low,Close,Volume\n2024-01-16"),
    "an index column": ",Date,Open,High,Low,Close,Volume\n0," + BODY.replace("\n2", "\n1,2"),
    "unnamed dates": ",Open,High,Low,Close,Volume\n" + BODY,
    "yfinance": "Price,Open,High,Low,Close,Volume\nTicker,ABC,ABC,ABC,ABC,ABC\nDate,,,,,\n" + BODY,
    "yfinance by ticker": "Ticker,ABC,ABC,ABC,ABC,ABC\nPrice,Open,High,Low,Close,Volume\nDate,,,,,\n" + BODY,
    "quantmod": "Index,ABC.Open,ABC.High,ABC.Low,ABC.Close,ABC.Volume\n" + BODY,
    "Alpha Vantage": "date,1. open,2. high,3. low,4. close,5. volume\n" + BODY,
    "Stooq's archive": "<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>\n"
    "ABC,D,20240112,000000,1010,1040,1000,1020.5,5000\nABC,D,20240116,000000,1021,1060,1015,1050,76700000\n",
    "Nasdaq": "Date, Close/Last, Volume, Open, High, Low\n"
    "01/16/2024, $1050, 76700000, $1021, $1060, $1015\n01/12/2024, $1020.50, 5000, $1010, $1040, $1000\n",
    "Investing": '"Date","Price","Open","High","Low","Vol.","Change %"\n'
    '"01/16/2024","1,050.00","1,021.00","1,060.00","1,015.00","76.70M","2.9%"\n'
    '"01/12/2024","1,020.50","1,010.00","1,040.00","1,000.00","5.00K","-1%"\n',
    "decimal commas": "Date;Open;High;Low;Close;Volume\n"
    "12.01.2024;1.010;1.040;1.000;1.020,5;5.000\n16.01.2024;1.021;1.060;1.015;1.050;76.700.000\n",
    "Last and Prev Close": "Date,Prev Close,Open,High,Low,Last,Close,Total Trade Quantity\n"
    "2024-01-12,1,1010,1040,1000,2,1020.5,5000\n2024-01-16,3,1021,1060,1015,4,1050,76700000\n",
    "units in headers": "日付,始値(円),高値(円),安値(円),終値(円),出来高(千株)\n"
    "2024年1月12日,1010,1040,1000,1020.5,5\n2024年1月16日,1021,1060,1015,1050,76700\n",
    "one letter each": "Date,O,H,L,C,V\n" + BODY,
    "Bloomberg": "Dates,PX_OPEN,PX_HIGH,PX_LOW,PX_LAST,PX_VOLUME\n" + BODY,
    "CRSP": "date,OPENPRC,ASKHI,BIDLO,PRC,VOL\n" + BODY.replace("1050", "-1050").replace("1020.5", "1020.5-"),
    "signs for the day's direction": KOREAN.replace("1020.5", "-1020.5").replace(",1050", ",+1050"),
    "no header over the row labels": "Date,Open,High,Low,Close,Volume\n1," + BODY.replace("\n2", "\n2,2"),
    "no header over the dates": "Open,High,Low,Close,Volume\n" + BODY,
    "a workbook with a cover": workbook(
        About=[["Exported prices"]],
        Sheet1=[["ABC"], [], COLUMNS, *[(datetime.fromisoformat(day), *rest) for day, *rest in BARS]],
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_the_same_bars(tmp_path, layout):
    market = {"Korean": "kr", "Japanese": "jp"}.get(layout.split()[0], "us")
    encodings = compose(market, {}, {}).files.encodings
    bars = read_prices(save(tmp_path, {"ABC.csv": LAYOUTS[layout]}), encodings=encodings)["bars"]
    assert rows(bars, *COLUMNS) == BARS
    assert set(bars["ticker"]) == {"ABC"}


@pytest.mark.parametrize(
    "written",
    [
        "20231229",
        "2023.12.29",
        "2023- 12- 29",
        "2023. 12. 29.",
        "29-December-2023",
        '"Dec 29, 2023"',
        "29-Dec-23",
        "12/29/2023",
        "29/12/2023",
        "2023년 12월 29일 (금)",
        "令和5年12月29日",
        "2023-12-29 00:00:00+09:00",
        "2023-12-29T23:00:00-05:00",
        "2023-12-28T15:00:00Z",
        "2023-12-28T19:00:00-05:00",
        "45289",
        "1703860200",
    ],
)
def test_a_date_keeps_its_local_day(tmp_path, written):
    bars = read_prices(save(tmp_path, {"A.csv": f"Date,Close\n{written},5\n"}))["bars"]
    assert rows(bars, "date", "open", "close", "volume") == [("2023-12-29", None, 5, None)]


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
@pytest.mark.parametrize("first", ["1928-01-03", "1969-12-30", "1971-03-01", "2024-01-02"])
def test_unix_time_of_any_year_is_read(tmp_path, first, unit):
    days = pd.bdate_range(first, periods=5)
    counts = (days + pd.Timedelta(hours=14.5)).as_unit(unit).asi8
    bars = read_prices(save(tmp_path, {"A.csv": "time,close\n" + "".join(f"{count},5\n" for count in counts)}))["bars"]
    assert bars["date"].tolist() == days.tolist()


@pytest.mark.parametrize(("days", "shift"), [((3, 4, 7, 8), 1), ((3, 4, 5, 8), 0)])
def test_evening_bars_belong_to_the_next_day_only_if_their_week_starts_on_sunday(tmp_path, days, shift):
    text = "Date,Close\n" + "".join(f"2024-01-0{day} 19:00:00,5\n" for day in days)
    assert read_prices(save(tmp_path, {"A.csv": text}))["bars"]["date"].dt.day.tolist() == [day + shift for day in days]


def test_minus_signs_that_mark_the_down_days_are_dropped(tmp_path):
    text = "Date,Close\n2024-01-02,100\n2024-01-03,-98\n2024-01-04,99\n2024-01-05,-97\n"
    assert read_prices(save(tmp_path, {"A.csv": text}))["bars"]["close"].tolist() == [100, 98, 99, 97]


def test_one_letter_headers_are_tickers_if_the_table_is_said_to_be_wide(tmp_path):
    bars = read_prices(save(tmp_path, {"all.csv": "Date,O,H,L,C\n2024-01-02,1,2,3,4\n"}), wide=True)["bars"]
    assert rows(bars, "ticker", "close") == [("C", 4), ("H", 2), ("L", 3), ("O", 1)]


def test_one_date_settles_the_order_for_the_whole_file(tmp_path):
    bars = read_prices(save(tmp_path, {"A.csv": "Date,Close\n01/02/2024,1\n02/02/2024,2\n13/02/2024,3\n"}))["bars"]
    assert rows(bars, "date") == [("2024-02-01",), ("2024-02-02",), ("2024-02-13",)]


@pytest.mark.parametrize(
    ("text", "settings", "bar"),
    [
        ("Date,Close\n01/02/2024,1\n", {"date_order": "mdy"}, ("2024-01-02", 1)),
        ("Date,Close\n01/02/2024,1\n", {"date_order": "dmy"}, ("2024-02-01", 1)),
        ("Date;Close\n2024-01-02;1.234\n", {"decimal_mark": "comma"}, ("2024-01-02", 1234)),
        ("Date;Close\n2024-01-02;1.234\n", {"decimal_mark": "point"}, ("2024-01-02", 1.234)),
        ("Date,Acme Corp\n2024-01-02,7\n", {"wide": True}, ("2024-01-02", 7)),
    ],
)
def test_an_ambiguous_file_names_the_setting_that_settles_it(tmp_path, text, settings, bar):
    save(tmp_path, {"A.csv": text})
    with pytest.raises(DataError, match=f"A.csv.*files.{min(settings)}"):
        read_prices(tmp_path)
    assert rows(read_prices(tmp_path, **settings)["bars"], "date", "close") == [bar]


def test_unknown_headers_are_named_by_a_setting_that_must_match(tmp_path):
    save(tmp_path, {"A.csv": "when,Close,settle\n2024-01-02,1,2\n"})
    assert rows(read_prices(tmp_path, columns={"close": "Settle"})["bars"], "close") == [(2,)]
    with pytest.raises(SettingsError, match=r"columns\.close.*'setle'"):
        read_prices(tmp_path, columns={"close": "setle"})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("<!DOCTYPE html><html>Too many requests</html>", "web page"),
        ("2024-01-02,1,2\n2024-01-03,1,2\n", "add one above"),
        ("Date,Open,High\n2024-01-02,1,2\n", "columns.close"),
        ("Date,Close\n13/01/2024,1\n01/14/2024,2\n", "day first"),
        ("Date,Close,Close\n2024-01-02,1,2\n", "two of its columns"),
        ('Date,Close,Note\n2024-01-02,1,"a\n2024-01-03,2,b\n', "line 2 has a stray quote"),
        (
            "Date,Close\n" + "".join(f"2024-01-02 1{hour}:00,{hour + 1}\n" for hour in range(6)),
            "several different bars",
        ),
        (b"PK\x03\x04 cut short", "can't be read"),
        (b"PAR1 cut short", "can't be read"),
        (b"\xd0\xcf\x11\xe0 cut short", "can't be read"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(DataError, match=f"A.csv: .*{cause}"):
        read_prices(save(tmp_path, {"A.csv": text}))


def test_a_bad_row_or_value_costs_only_itself_and_is_reported(tmp_path):
    text = "Date,Close,Volume\n2024-01-02,#REF!,1\n2024-01-03,1,020.5,2\n2024-01-04,3,null\n2024-01-05,4"
    read = read_prices(save(tmp_path, {"A.csv": text}))
    assert rows(read["bars"], "date", "close", "volume") == [("2024-01-02", None, 1), ("2024-01-04", 3, None)]
    assert [detail[:12] for detail in read["quality"]["detail"]] == ["A.csv, row 2", "A.csv, row 3", "A.csv, row 5"]
    assert "(3)" in warnings(read)


def test_a_volume_of_three_digits_does_not_make_thousands_of_prices_with_three_decimals(tmp_path):
    text = "Date,Close,Volume\n2024-01-02,12.340,980\n2024-01-03,12.355,1500\n"
    assert rows(read_prices(save(tmp_path, {"A.csv": text}))["bars"], "close") == [(12.34,), (12.355,)]


def test_tickers_may_stand_several_rows_above_the_header(tmp_path):
    text = "Symbol,A005930,A000660\nSymbol Name,삼성전자,하이닉스\n"
    text += "Item Name,수정주가(원),수정주가(원)\nFrequency,DAILY,DAILY\n"
    bars = read_prices(save(tmp_path, {"all.csv": text + '2024-01-09,"74,700","137,400"\n'}))["bars"]
    assert rows(bars, "ticker", "close") == [("A000660", 137_400), ("A005930", 74_700)]


def test_a_wide_table_of_volumes_is_not_taken_for_closes(tmp_path):
    read = read_prices(
        save(tmp_path, {"volume.csv": "Date,A,B\n2024-01-02,1,2\n", "LOW.csv": "Date,LOW\n2024-01-02,3\n"})
    )
    assert rows(read["bars"], "ticker", "close") == [("LOW", 3)]
    assert "volume.csv" in warnings(read)


def test_bad_market_data_is_returned_as_read(tmp_path):
    bars = read_prices(save(tmp_path, {"A.csv": "Date,Close\n2024-01-05,0\n2024-01-05,2\n2024-01-06,-1\n"}))["bars"]
    assert rows(bars, "date", "close") == [("2024-01-05", 0), ("2024-01-05", 2), ("2024-01-06", -1)]


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize("shape", ["long", "wide", "two headers"])
def test_tables_saved_by_pandas_read_back(tmp_path, shape, ending):
    long = pd.DataFrame(
        {
            "Ticker": ["005930", "005930", "NA", "NA"],
            "Date": pd.to_datetime(["2024-01-02", "2024-01-03"] * 2),
            "Close": [1.125, 2, 3, 4],
            "Volume": [5, 6, 7, 8],
        }
    )
    indexed = long.set_index(["Ticker", "Date"])
    frame = {"long": indexed, "wide": indexed["Close"].unstack("Ticker"), "two headers": indexed.unstack("Ticker")}[
        shape
    ]
    {"csv": frame.to_csv, "xlsx": frame.to_excel, "parquet": frame.to_parquet}[ending](content := io.BytesIO())
    bars = read_prices(save(tmp_path, {f"all.{ending}": content.getvalue()}))["bars"]
    assert rows(bars, "ticker", "date", "close") == rows(long.rename(columns=str.lower), "ticker", "date", "close")
