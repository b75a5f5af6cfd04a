import pytest

from tasks.sources.files.delimited import to_utf8


@pytest.mark.parametrize("encoding", ["cp932", "utf_8", "utf_8_sig", "utf_16"])
@pytest.mark.parametrize(
    "text",
    [
        "日付,終値\n2024/1/4,100",
        "date,code,name,close\n2024/1/4,1001,ＡＢＣＤ,100\n2024/1/4,1002,Ｘ＆Ｙテストホールディングス,100",
        "日付,コード,銘柄名,終値\n2024/1/4,1003,ＡＢＣ\u3000見本投信\u3000Ｘ＆Ｙ／ＡＢＣテスト・サンプル指数,100",
    ],
)
def test_short_headers_and_company_names_in_mixed_scripts_are_read_as_written(text, encoding):
    assert to_utf8(text.encode(encoding), ["cp932", "euc-jp"]).decode() == text
