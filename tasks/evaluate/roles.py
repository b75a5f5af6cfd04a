"""What each model is there for, and the order in which models are shown."""

from storage.schemas.forecasts import BASELINES, ENSEMBLE


def role_of(model: str) -> str:
    return "ensemble" if model == ENSEMBLE else "baseline" if model in BASELINES else "member"


def reading_order(model: str) -> tuple[bool, int, str]:
    """A sort key: the ensemble, its members, then the baselines."""
    return model != ENSEMBLE, BASELINES.index(model) if model in BASELINES else -1, model
