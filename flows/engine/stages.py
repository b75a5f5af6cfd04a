"""The boxes of the pipeline's diagram, in order. A run can be told to stop after any."""

from storage.errors import SettingsError

STAGES = (
    *("prices", "news", "panel", "embed", "history", "outliers", "cluster"),
    *("features", "train", "forecast", "publish", "account", "evaluate", "report"),
)


def check_stage_name(name: str) -> None:
    if name and name not in STAGES:
        raise SettingsError(f"{name!r} is not a stage: use one of {', '.join(STAGES)}.")
