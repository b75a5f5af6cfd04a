"""Settings of when and where a pipeline runs. None of them changes a forecast."""

from pydantic import Field

from tasks.settings import Settings


class ScheduleSettings(Settings):
    cron: str = "30 17 * * 1-5"
    """When `afterbell up` runs the pipeline."""
    timezone: str = "America/New_York"
    """The time zone of that schedule."""


class NotifySettings(Settings):
    pass


class CacheSettings(Settings):
    max_gb: float = Field(10, gt=0)
    """Past this size, the stage cache drops what was used longest ago."""
    max_days: float = Field(45, gt=0)
    """It also drops what has not been used for this long."""


class DaskSettings(Settings):
    pass
