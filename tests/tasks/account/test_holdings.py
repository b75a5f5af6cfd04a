import pandas as pd
import pytest

from storage.errors import DataError
from tasks.account.holdings import read_holdings
from tasks.sources.files.settings import FileSettings

NAMES = {"005930": "삼성전자", "000660": "SK하이닉스", "7203.T": "トヨタ自動車", "BRK-B": None, "NA": "National"}
FILES = FileSettings(encodings=["cp949"])


def read(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "mine.csv").write_bytes(text.encode(encoding))
    return read_holdings(path, NAMES, FILES)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("ticker,shares\n005930,1200\n000660,5\n", "utf-8"),
        ("Symbol;Qty;Price\r\n5930;1.200;71,5\r\n660;5;130,25\r\n", "utf-16"),
        (
            '잔고 조회\n\n종목명,종목코드,보유수량\n삼성전자,A005930,"1,200"\nSK하이닉스,A000660,5\n합계,,"1,205"\n',
            "cp949",
        ),
        ("종목명\t수량(주)\n삼성전자\t1,200주\nSK 하이닉스\t5주\n", "utf-8-sig"),
        ("code,quantity\n005930.KS,1000\n000660.KS,5\n\nOther account\ncode,quantity\n005930.KS,200\nNA,0\n", "utf-8"),
    ],
    ids=["plain", "european", "broker's", "names alone", "two accounts"],
)
def test_holdings_are_read_as_people_save_them(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == {"005930": 1200, "000660": 5}


def test_a_workbook_and_a_frame_give_the_same(tmp_path):
    frame = pd.DataFrame({"ticker": [5930, "7203", "brk.b", "NA", "spy"], "shares": [1, 100, 2.5, 3, 4]})
    frame.to_excel(path := tmp_path / "mine.xlsx")
    expected = {"005930": 1, "7203.T": 100, "BRK-B": 2.5, "NA": 3, "SPY": 4}
    for source in (path, frame, frame.set_index("ticker")):
        assert read_holdings(source, NAMES, FILES) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ticker,weight\nNA,0.5\n", "head one column with ticker, and another with shares"),
        ("ticker,shares\nNA,5\n005930,-3\n", "row 3 has '-3' shares of '005930'.*long only"),
        ("ticker,shares\nNA,lots\n", "row 2 has 'lots' shares"),
        ("ticker,shares\nNA,\n", "row 2 has '' shares"),
        ("ticker,shares\n,7\n", "row 2 has 7 shares of no ticker"),
        ("ticker;shares\nNA;1.200\n", "could be 1.2 or 1200"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(DataError, match=f"mine.csv: .*{cause}"):
        read(tmp_path, text)
