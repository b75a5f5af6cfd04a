"""A pipeline's settings: one model for the file, the flags and the Prefect UI's form."""

import json
from datetime import date
from typing import Annotated, Any, Literal

import xxhash
from pydantic import Field, field_validator

from flows.operation import CacheSettings, DaskSettings, NotifySettings, ScheduleSettings
from tasks.cluster.settings import ClusterSettings
from tasks.embed.settings import TextSettings
from tasks.evaluate.settings import EvaluateSettings
from tasks.features.settings import FeatureSettings
from tasks.files.settings import ColumnSettings, FileSettings
from tasks.news.settings import FeedSettings
from tasks.outliers.settings import OutlierSettings
from tasks.prices.settings import SourceSettings
from tasks.settings import CommaList, Settings
from tasks.train.settings import TrainSettings
from tasks.universe.settings import UniverseSettings

Market = Literal["us", "kr", "jp"]
Refit = Literal["daily", "weekly", "monthly", "quarterly", "yearly"]

OPERATION = ("description", "schedule", "notify", "cache", "dask")
# Evidence is tied to the data itself, wherever it comes from and however it is read.
DATA_SOURCES = (
    "market",
    "prices",
    "news",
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
    tickers: CommaList[str] = Field([])
    """Forecast only these. Empty is all in your files, or the universe."""
    exclude: CommaList[str] = Field([])
    """Tickers to remove wholly."""
    calendar: str = "XNYS"
    """The exchange's code in exchange_calendars, such as XNYS, XKRX, XTKS or XBOM."""
    extra_closures: CommaList[date] = Field([])
    """Days on which the exchange is closed, though its calendar says open."""
    horizons: CommaList[Annotated[int, Field(ge=1, le=60)]] = Field([1, 5], min_length=1)
    """How many sessions ahead to forecast."""
    refit: Refit = "monthly"
    """How often the models are fitted anew."""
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
        """Those that decide the ensemble's forecasts, given the data. One that is not named here counts."""
        ignored: dict[str, bool | set[str]] = dict.fromkeys((*OPERATION, *DATA_SOURCES, "evaluate"), True)
        ignored |= {"train": {"device", "precision", "baselines"}, "text": {"device", "precision"}}
        if self.universe.file or self.prices:
            ignored["universe"] = {"members"}
        if not (self.news or self.feeds.is_on):
            ignored["text"] = True
        return self.model_dump(mode="json", exclude=ignored)
