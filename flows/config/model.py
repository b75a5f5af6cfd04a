"""A pipeline's settings: one model for the file, the flags and Python, and each market's preset."""

import json
import re
from datetime import date, datetime
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

import xxhash
from cronsim import CronSim, CronSimError
from pydantic import Field, field_validator

from tasks.account.settings import AccountSettings
from tasks.cluster.settings import ClusterSettings
from tasks.embed.settings import TextSettings
from tasks.evaluate.settings import EvaluateSettings
from tasks.features.settings import FeatureSettings
from tasks.outliers.settings import OutlierSettings
from tasks.settings import CommaList, Settings
from tasks.sources.files.settings import ColumnSettings, FileSettings
from tasks.sources.news.settings import PRESET_FEEDS, FeedSettings
from tasks.sources.prices.settings import SourceSettings
from tasks.sources.universe.settings import UniverseSettings
from tasks.train.settings import TrainSettings


class ScheduleSettings(Settings):
    cron: str = "30 17 * * 1-5"
    """When `afterbell up` runs the pipeline. Empty is only on demand."""
    timezone: str = "America/New_York"
    """The time zone of that schedule."""

    @field_validator("cron")
    @classmethod
    def _check_cron(cls, cron: str) -> str:
        try:
            CronSim(cron or "* * * * *", datetime.now())
        except CronSimError as error:
            raise ValueError(f"{str(error).lower()}; write minute, hour, day, month and weekday") from None
        return cron

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, name: str) -> str:
        try:
            return ZoneInfo(name).key
        except KeyError, ValueError, OSError:
            raise ValueError("name a time zone, such as Asia/Seoul") from None


class NotifySettings(Settings):
    """Read from the pipeline's afterbell.toml alone."""

    block: str = Field(default="", exclude=True)
    """A Prefect notification block to tell when a run fails or crashes, as TYPE/NAME: slack-webhook/ops."""
    # A secret: it is in no dump of the settings, and has no validator, whose error would quote it.
    webhook: str = Field(default="", exclude=True, repr=False)
    """A URL to post {"text": ...} to when a run fails or crashes. Also AFTERBELL_WEBHOOK."""
    digest: bool = Field(default=False, exclude=True)
    """Also tell them each night's verdict, watchlist, orders and warnings, once it is published."""


class CacheSettings(Settings):
    max_gb: float = Field(default=10, gt=0)
    """Past this size, the stage cache drops what was used longest ago."""
    max_days: float = Field(default=45, gt=0)
    """It also drops what has not been used for this long."""


class DaskSettings(Settings):
    cluster: str = ""
    """Run the stages on Dask: local, local:N for N workers, or a scheduler's address, as tcp://HOST:PORT."""

    @field_validator("cluster")
    @classmethod
    def _check_cluster(cls, cluster: str) -> str:
        if not re.fullmatch(r"|local(:[1-9]\d{0,2})?|(tcp|tls)://\S+:\d{1,5}", cluster):
            raise ValueError("write local, local:N, tcp://HOST:PORT or tls://HOST:PORT")
        return cluster


Market = Literal["us", "kr", "jp"]
Refit = Literal["daily", "weekly", "monthly", "quarterly", "yearly"]

# When and where a pipeline runs. None of them changes a forecast.
OPERATION = ("description", "watchlist", "schedule", "notify", "cache", "dask")
# Evidence is tied to the data itself, wherever it comes from and however it is read.
DATA_SOURCES = (
    "market",
    "prices",
    "news",
    "extra",
    "plugins",
    "columns",
    "files",
    "source",
    "feeds",
    "extra_closures",
    "refit_on_corrections",
)


class Config(Settings):
    market: Market = "us"
    """The preset that gives the calendar, the universe, the source, the text model and the schedule."""
    description: str = ""
    """A line shown with every result."""
    prices: str = ""
    """A file or folder of your own prices. Empty fetches them from the source."""
    news: str = ""
    """A file or folder of your own headlines."""
    extra: str = ""
    """A file or folder of your other figures, such as fundamentals, dated by when each was known."""
    plugins: CommaList[str] = Field([])
    """Python files that declare your own features and models. A run that is started through Prefect can't set this."""
    watchlist: CommaList[str] = Field([])
    """Tickers to show first. The fit still uses the whole universe."""
    tickers: CommaList[str] = Field([])
    """Fit on and forecast only these. Empty is all in your files, or the universe."""
    exclude: CommaList[str] = Field([])
    """Tickers to remove wholly."""
    calendar: str = "XNYS"
    """The exchange's code in exchange_calendars, such as XNYS, XKRX, XTKS or XBOM."""
    extra_closures: CommaList[date] = Field([])
    """Days on which the exchange is closed, though its calendar says open."""
    horizons: CommaList[Annotated[int, Field(ge=1, le=60)]] = Field([1, 5], min_length=1)
    """How many sessions ahead to forecast."""
    refit: Refit = "monthly"
    """How often the models learn from the latest sessions."""
    warm_start: bool = True
    """Fit in full once a year, and at each other refit only update that fit's networks, which is far quicker."""
    refit_on_corrections: bool = False
    """Refit as soon as the source corrects a bar before the cutoff, and not at the next period."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds the clusters and the training."""

    columns: ColumnSettings = ColumnSettings()
    files: FileSettings = FileSettings()
    source: SourceSettings = SourceSettings()
    universe: UniverseSettings = UniverseSettings()
    feeds: FeedSettings = FeedSettings()
    outliers: OutlierSettings = OutlierSettings()
    cluster: ClusterSettings = ClusterSettings()
    text: TextSettings = TextSettings()
    features: FeatureSettings = FeatureSettings()
    train: TrainSettings = TrainSettings()
    account: AccountSettings = AccountSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
    schedule: ScheduleSettings = ScheduleSettings()
    notify: NotifySettings = NotifySettings()
    cache: CacheSettings = CacheSettings()
    dask: DaskSettings = DaskSettings()

    @field_validator("horizons", "tickers", "exclude")
    @classmethod
    def _sort(cls, items: list[int] | list[str]) -> list[int | str]:
        return sorted(set(items))

    def settings_hash(self) -> str:
        """Names the settings that decide a run's files, and not how or when it is run."""
        ignored: dict[str, bool | set[str]] = dict.fromkeys(OPERATION, True)
        ignored["source"] = set(SourceSettings.model_fields) - {"provider", "years"}
        ignored["feeds"] = set(FeedSettings.model_fields) - {"yahoo", "locale", "urls"}
        return xxhash.xxh3_64_hexdigest(json.dumps(self.model_dump(mode="json", exclude=ignored)).encode())

    def method_settings(self) -> dict[str, Any]:
        """The settings that decide the ensemble's forecasts, given the data. One that is not named here counts."""
        ignored: dict[str, bool | set[str]] = dict.fromkeys((*OPERATION, *DATA_SOURCES, "account", "evaluate"), True)
        ignored |= {"train": {"device", "precision", "baselines"}, "text": {"device", "precision"}}
        if self.universe.file or self.prices:
            ignored["universe"] = {"members"}
        if not (self.news or self.feeds.is_on):
            ignored["text"] = True
        return self.model_dump(mode="json", exclude=ignored)


PRESETS: dict[str, dict[str, Any]] = {
    "us": {"universe": {"members": "sp500"}},
    "kr": {
        "calendar": "XKRX",
        "files": {"encodings": ["cp949"]},
        "source": {"provider": "fdr"},
        "universe": {"members": "kospi"},
        "text": {"model": "snunlp/KR-FinBert-SC", "deadline": "20:30"},
        "account": {"capital": 2e8, "buy_bps": 10, "sell_bps": 10, "sales_tax": "korea", "min_traded_value": 5e8},
        "schedule": {"cron": "30 20 * * 1-5", "timezone": "Asia/Seoul"},
    },
    "jp": {
        "calendar": "XTKS",
        "files": {"encodings": ["cp932", "euc-jp"]},
        "universe": {"members": "tse"},
        "text": {"model": "izumi-lab/bert-small-japanese-fin", "deadline": "17:00"},
        "account": {"capital": 5e7, "buy_bps": 10, "sell_bps": 10, "min_traded_value": 5e7, "lot": 100},
        "schedule": {"cron": "0 17 * * 1-5", "timezone": "Asia/Tokyo"},
    },
}


def preset(market: str, is_live: bool) -> dict[str, Any]:
    """A market's defaults. With prices from files they have no feeds, so that no provider is contacted."""
    return {"market": market, **PRESETS[market], **({"feeds": PRESET_FEEDS[market]} if is_live else {})}
