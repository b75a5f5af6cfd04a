"""How the models fared against the baselines, as tables and as lines to draw."""

import json

import pandas as pd

from storage.schemas.evaluation import WHOLE_SPAN
from storage.schemas.forecasts import BASELINES, ENSEMBLE, reading_order, role_of
from storage.tables import Ref, Refs
from tasks.report.packing import Json, iso_days, numbers, spaced

POINTS = 260
COVERAGE_SESSIONS = 20
MAX_MONTHS_LISTED = 13
BOOKS = {
    "long_short_net": "ensemble",
    "long_short_gross": "ensemble, before costs",
    "long_only_net": "ensemble, long only",
    "market_return": "average ticker",
}


def describe_evidence(scores: Refs, horizons: list[int]) -> Json:
    """The scores and their charts, for each horizon that has an outcome in."""
    if not scores or not scores["metrics"].rows:
        return {}
    frames = {name: scores[name].read() for name in ("metrics", "daily", "days", "calibration", "bins")}
    return {
        str(horizon): _at_horizon({name: frame[frame["horizon"] == horizon] for name, frame in frames.items()})
        for horizon in horizons
        if (frames["metrics"]["horizon"] == horizon).any()
    }


def describe_curves(curves: list[Ref]) -> list[Json]:
    """Each loss less its first value: the two spans' levels differ by far more than training moves either."""
    described = []
    for frame in (curve.read() for curve in curves if curve.rows):
        losses = frame[["training_loss", "validation_loss"]]
        changes = {name: numbers(values) for name, values in (losses - losses.bfill().iloc[0]).items()}
        described.append({"model": frame["model"].iloc[0], "step": frame["step"].tolist(), **changes})
    return described


def records(frame: pd.DataFrame) -> list[Json]:
    rows: list[Json] = json.loads(frame.to_json(orient="records", date_format="iso"))
    return rows


def _at_horizon(frames: dict[str, pd.DataFrame]) -> Json:
    metrics, daily = frames["metrics"], frames["daily"]
    whole = metrics[metrics["period"] == WHOLE_SPAN].set_index("model")
    whole = whole.loc[sorted(whole.index, key=reading_order)]
    own = metrics[metrics["model"] == ENSEMBLE]
    unit = "month" if (own["unit"] == "month").sum() <= MAX_MONTHS_LISTED else "year"
    ensemble = daily[daily["model"] == ENSEMBLE].set_index("date")
    rank_ic = _by_model(daily, "date", "rank_ic")
    rank_ic.insert(1, "ensemble, from the next open", ensemble["rank_ic_open"])
    calibration = frames["calibration"].assign(gap=lambda rows: rows["observed"] - rows["level"])
    gaps = _by_model(calibration, "level", "gap")
    coverage = ensemble[["coverage_80", "coverage_90"]].dropna().rolling(COVERAGE_SESSIONS).mean()
    rivals = _by_model(daily[daily["model"].isin(BASELINES)], "date", "long_short_net")
    returns = ensemble[list(BOOKS)].rename(columns=BOOKS).join(rivals)
    return {
        "models": records(whole.assign(role=whole.index.map(role_of)).reset_index()),
        "periods": records(own[own["unit"] == unit]),
        "rank_ic": _over_time(rank_ic.cumsum()),
        "error_saved": _over_time(_error_saved(frames["days"])),
        "returns": _over_time(returns.cumsum()),
        "coverage": _over_time(coverage.rename(columns={"coverage_80": "80% range", "coverage_90": "90% range"})),
        "calibration": {"levels": numbers(gaps.index), "lines": _lines(gaps)},
        "bins": _bins(frames["bins"]),
    }


def _error_saved(days: pd.DataFrame) -> pd.DataFrame:
    """Accumulated as a share of the whole span's squared returns, so that each line ends at its R²."""
    days = days[(days["mean_rows"] > 0) & (days["model"] != "zero")]
    total = days.groupby("model")["squared_return"].transform("sum")
    return _by_model(
        days.assign(saved=(days["squared_return"] - days["squared_error"]) / total), "date", "saved"
    ).cumsum()


def _bins(bins: pd.DataFrame) -> Json:
    return {
        str(quantity): {name: numbers(rows[name], 8) for name in ("predicted", "realised")}
        for quantity, rows in bins.groupby("quantity")
    }


def _by_model(rows: pd.DataFrame, index: str, values: str) -> pd.DataFrame:
    wide = rows.pivot(index=index, columns="model", values=values)
    return wide[sorted(wide.columns, key=reading_order)]


def _over_time(lines: pd.DataFrame) -> Json | None:
    lines = lines.dropna(how="all").ffill()
    lines = lines.iloc[spaced(len(lines), POINTS)]
    return {"days": iso_days(lines.index), "lines": _lines(lines)} if len(lines) else None


def _lines(lines: pd.DataFrame) -> list[Json]:
    drawn = lines.dropna(axis=1, how="all")
    return [{"name": name, "role": role_of(name), "values": numbers(drawn[name])} for name in drawn.columns]
