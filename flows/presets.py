"""What differs between markets."""

from typing import Any

from tasks.news.settings import PRESET_FEEDS

PRESETS: dict[str, dict[str, Any]] = {
    "us": {"universe": {"members": "sp500"}},
    "kr": {
        "calendar": "XKRX",
        "files": {"encodings": ["cp949"]},
        "source": {"provider": "fdr"},
        "universe": {"members": "kospi"},
        "text": {"model": "snunlp/KR-FinBert-SC"},
        "schedule": {"cron": "30 20 * * 1-5", "timezone": "Asia/Seoul"},
    },
    "jp": {
        "calendar": "XTKS",
        "files": {"encodings": ["cp932", "euc-jp"]},
        "universe": {"members": "tse"},
        "text": {"model": "izumi-lab/bert-small-japanese-fin"},
        "schedule": {"cron": "0 17 * * 1-5", "timezone": "Asia/Tokyo"},
    },
}


def preset(market: str, is_live: bool) -> dict[str, Any]:
    """With prices from files, no provider is contacted unless the user's own settings ask for a feed."""
    return {"market": market, **PRESETS[market], **({"feeds": PRESET_FEEDS[market]} if is_live else {})}
