"""Where live news comes from."""

import re
from typing import Any

from pydantic import Field, field_validator

from tasks.settings import CommaList, Settings

MEMBER_PLACEHOLDERS = ("{ticker}", "{code}", "{name}")
DAYS_PLACEHOLDER = "{days}"


class FeedSettings(Settings):
    yahoo: bool = False
    """Collect Yahoo's news for each ticker."""
    locale: str = Field("en-US", pattern=r"^[a-z]{2}-[A-Z]{2}$")
    """The language and region of Yahoo's news."""
    urls: CommaList[str] = Field(default_factory=list)
    """RSS or Atom feeds. One with {ticker}, {code} (no suffix) or {name} is read per member; others are market news.
    {days} is the number of days back to the last reading."""
    requests_per_second: float = Field(2, gt=0)
    """The most requests sent to one feed in a second."""
    timeout_seconds: float = Field(15, gt=0)
    """How long to wait for one reply."""
    budget_minutes: float = Field(5, gt=0)
    """Collecting stops after this long. The most traded members come first, then those read longest ago."""

    @field_validator("urls")
    @classmethod
    def _check_templates(cls, urls: list[str]) -> list[str]:
        for url in urls:
            if not re.match(r"https?://[^/{]", url):
                raise ValueError(f"{url!r} must start with http:// or https:// and a host")
            if unknown := set(re.findall(r"{[^}]*}?|}", url)) - {*MEMBER_PLACEHOLDERS, DAYS_PLACEHOLDER}:
                raise ValueError(
                    f"{url!r} has {min(unknown)}: use {', '.join(MEMBER_PLACEHOLDERS)} or {DAYS_PLACEHOLDER}"
                )
        return urls

    @property
    def is_on(self) -> bool:
        return self.yahoo or bool(self.urls)


GOOGLE_NEWS = "https://news.google.com/rss/search?q="

PRESET_FEEDS: dict[str, dict[str, Any]] = {
    "us": {"yahoo": True, "urls": [GOOGLE_NEWS + "stock+market+when:{days}d&hl=en-US&gl=US&ceid=US:en"]},
    "kr": {
        "locale": "ko-KR",
        "urls": [GOOGLE_NEWS + query + "+when:{days}d&hl=ko&gl=KR&ceid=KR:ko" for query in ("{name}+주가", "코스피")],
    },
    "jp": {
        "locale": "ja-JP",
        "urls": [GOOGLE_NEWS + query + "+when:{days}d&hl=ja&gl=JP&ceid=JP:ja" for query in ("{code}+株価", "日経平均")],
    },
}
