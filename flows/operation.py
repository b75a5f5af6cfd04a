"""Settings of when and where a pipeline runs. None of them changes a forecast."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import Field, field_validator
from pydantic.json_schema import SkipJsonSchema

from tasks.settings import Settings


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
        except (KeyError, ValueError, OSError):
            raise ValueError("name a time zone, such as Asia/Seoul") from None


class NotifySettings(Settings):
    """Read from the pipeline's afterbell.toml alone, so the UI's form has neither."""

    block: SkipJsonSchema[str] = Field(default="", exclude=True)
    """A Prefect notification block to tell when a run fails or crashes, as TYPE/NAME: slack-webhook/ops."""
    # A secret: it is in no dump of the settings, and has no validator, whose error would quote it.
    webhook: SkipJsonSchema[str] = Field(default="", exclude=True, repr=False)
    """A URL to post {"text": ...} to when a run fails or crashes. Also AFTERBELL_WEBHOOK."""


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
