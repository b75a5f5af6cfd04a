"""What people call each column."""

import re
import unicodedata
from functools import lru_cache

from storage.schemas.market import BAR_VALUES
from tasks.sources.files.settings import ColumnSettings
from tasks.sources.files.sheet import Row
from tasks.sources.files.vendors import Vendor, find_vendor

# Where a file has two names for one role, the earlier wins: Close over Last, a headline over a summary.
NAMES = {
    "date": """publishedat publisheddate published publishedutc publicationdate publishdate publishtime pubdate
        timepublished providerpublishtime datetime date tradedate tradingdate exchangedate pricedate timestamp dates
        datadate traddt day dt 일시 작성일시 발행일시 날짜 일자 거래일 거래일자 기준일 기준일자 영업일 년월일
        작성일 발행일 등록일 배포일 配信日時 公開日時 日時 日付 日付け 年月日 取引日 営業日 配信日 公開日 日期
        data datum fecha""",
    "time": "time 시간 시각 時刻 時間",
    "ticker": """ticker tickers symbol symbols tickersymbol stocksymbol stockticker stockcode code tic tscode ric
        tckrsymb instrument stock stocks asset security related localcode securitiescode
        종목코드 단축코드 종목번호 티커 코드 종목 銘柄コード 証券コード コード ティッカー 銘柄""",
    "name": """companyname company companies stockname securityname firm issuer
        종목명 회사명 기업명 기업 회사 銘柄名 会社名 企業名 企業 name""",
    "open": """open openprice openingprice opening opnpric 시가 始値 寄付 开盘 开盘价
        abertura apertura otwarcie eröffnung eröffnungskurs erster ouverture ouv""",
    "high": """high highprice dayhigh hghpric 고가 高値 最高 最高价
        máxima máximo najwyzszy najwyższy hoch höchstkurs plushaut""",
    "low": """low lowprice daylow lwpric 저가 安値 最低 最低价
        mínima mínimo najnizszy najniższy tief tiefstkurs plusbas""",
    "close": """close closeprice closingprice closing closelast closeclosepriceadjustedforsplits clspric
        종가 終値 引値 收盘 收盘价
        fechamento cierre zamkniecie zamknięcie schluss schlusskurs clôture
        lastprice last ltp último zuletzt dernier 현재가 現在値 price 가격 주가 株価 価格""",
    "adj_close": """adjclose adjustedclose closeadj closeadjusted adjcloseprice adjustedcloseprice adjustedclosingprice
        adjcloseadjustedclosepriceadjustedforsplitsanddividendandorcapitalgaindistributions
        adjustmentclose adjprice adjustedprice adjusted 수정종가 수정주가 조정종가
        調整後終値 終値調整値 調整済み終値 調整済終値 修正後終値 調整終値 修正終値""",
    "volume": """volume vol totalvolume tradevolume tradingvolume sharevolume ttltradgvol totaltradequantity
        totaltradedquantity tottrdqty noofshares sharestraded 거래량 出来高 売買高 成交量 wolumen volumen stücke""",
    "change": """ret return returns dailyreturn totalreturn logreturn logret pctchg pctchange changepct changepercent
        changepercentage percentchange changerate changeratio changesratio chagesratio
        등락률 등락율 수익률 騰落率 前日比率
        change changes chg netchange preclose baseprice
        대비 전일대비 전일비 前日比 기준가 基準値 基準値段 涨跌幅""",
    "factor": """adjfactor adjustmentfactor adjustfactor cumulativefactor cumadjfactor pricefactor factor
        수정계수 조정계수 調整係数 复权因子""",
    "split": """splitratio splitfactor splitcoefficient stocksplits stocksplit splits split
        분할비율 分割比率 株式分割""",
    "dividend": """dividends dividend dividendamount divcash cashdividend exdividend div 배당금 배당 配当金 配当""",
    # Identifiers that a security keeps for life, as it doesn't its CUSIP or ISIN.
    "security": "permno permaticker permid compositefigi figi securityid secid gvkey conid",
    "share_class": "shareclass",
    "text": """headline headlines title newstitle articletitle articleheadline 제목 기사제목 뉴스제목 헤드라인
        見出し タイトル 表題 件名
        text news summary description content body article sentence 뉴스 요약 내용 본문 기사
        ニュース 概要 本文 内容 記事""",
}
ADJUSTMENTS = ("change", "factor", "split", "dividend")
NUMBER_ROLES = (*BAR_VALUES, *ADJUSTMENTS)
ROLES = {name: (role, rank) for role, names in NAMES.items() for rank, name in enumerate(names.split())}
# Failing those, the ending of a longer header, such as `article_headline` or `key_rdate`.
ENDINGS = {
    **dict.fromkeys(("date", "datetime", "createdat"), "date"),
    **dict.fromkeys(("headline", "title"), "text"),
    **dict.fromkeys(("ticker", "tickers", "symbol", "symbols"), "ticker"),
}
# A lower rank wins. A longer header's ending comes last, except that any title beats a summary or a body.
SETTING_RANK, VENDOR_RANK, UNIT_RANK, ENDING_RANK = -100, -50, 0.5, 1000
TITLE_RANK = ROLES["news"][1] + UNIT_RANK
UNIT = re.compile(r"[(\[].*?[)\]]|[ _-](usd|krw|jpy|eur|utc|gmt|kst|jst|est|et)$|^\d\. ")
NOT_A_UNIT = re.compile(r"prev|adj|change|chg|%|전일|수정|前日|調整")
THOUSANDS = re.compile(r"000|thousand|천주|千株", re.I)
ASIAN = re.compile(r"[\u3040-\u9fff\uac00-\ud7a3]")


def find_roles(header: Row, columns: ColumnSettings, without: int | None = None) -> dict[str, list[int]]:
    """For each role, the columns that have its best name."""
    chosen, own = _chosen(columns), _vendor_roles(vendor_of(header))
    best: dict[str, tuple[float, list[int]]] = {}
    for column, cell in enumerate(header):
        if column == without:
            continue
        key = header_key(cell)
        role, rank = (chosen[key], SETTING_RANK) if key in chosen else own.get(cell) or own.get(key) or recognise(cell)
        if role and (role not in best or rank < best[role][0]):
            best[role] = rank, [column]
        elif role and rank == best[role][0]:
            best[role][1].append(column)
    return {role: found for role, (_, found) in best.items()}


def find_columns(header: Row, names: list[str]) -> dict[str, int]:
    """Where the header has each of the names: as it is written, or else in another case or spacing."""
    loosely = {header_key(cell): column for column, cell in enumerate(header)}
    found = {name: header.index(name) if name in header else loosely.get(header_key(name) or name) for name in names}
    return {name: column for name, column in found.items() if column is not None}


def vendor_of(header: Row) -> Vendor:
    return find_vendor(list(map(header_key, header)))


def _vendor_roles(vendor: Vendor) -> dict[str, tuple[str, float]]:
    return {
        name: (role, VENDOR_RANK + rank)
        for role, names in vendor.headers.items()
        for rank, name in enumerate(names.split())
    }


@lru_cache(maxsize=4096)
def recognise(cell: str) -> tuple[str, float]:
    """The header's role, or "", and how well it names it: lower is better."""
    text = unicodedata.normalize("NFKC", cell).casefold()
    key, bare = header_key(text), header_key(UNIT.sub("", text))
    if key in ROLES and ("%" not in text or ROLES[key][0] == "change"):
        return ROLES[key]
    if bare in ROLES and not any(NOT_A_UNIT.search(unit[0]) for unit in UNIT.finditer(text)) and "%" not in text:
        return ROLES[bare][0], ROLES[bare][1] + UNIT_RANK
    role = next((role for ending, role in ENDINGS.items() if bare.endswith(ending)), "")
    return role, TITLE_RANK if role == "text" and not bare.endswith("subtitle") else ENDING_RANK


@lru_cache(maxsize=4096)
def header_key(cell: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", cell).casefold())


@lru_cache(maxsize=8)
def _chosen(columns: ColumnSettings) -> dict[str, str]:
    return {header_key(name): role for role, name in columns.model_dump(exclude={"extra"}).items() if header_key(name)}
