"""Where live prices come from, and how patiently they are asked for."""

from typing import Literal

from pydantic import Field

from tasks.settings import Settings

Provider = Literal["yahoo", "fdr"]


class SourceSettings(Settings):
    provider: Provider = "yahoo"
    """`yahoo` is yfinance, for any Yahoo symbol. `fdr` is FinanceDataReader, for Korean codes and indices (KS11)."""
    years: int = Field(8, ge=1, le=35)
    """Years of history to download."""
    requests_per_second: float = Field(4, gt=0)
    """The most tickers asked for in a second, over all batches."""
    timeout_seconds: float = Field(30, gt=0)
    """How long to wait for one ticker's reply."""
    attempts: int = Field(3, ge=1, le=10)
    """How many times in a row a failing ticker is asked for."""
    backoff_seconds: float = Field(5, ge=0)
    """The wait after a failed attempt. It doubles each time."""
    max_missing_share: float = Field(0.2, ge=0, lt=1)
    """The run fails when more than this share of the members is missing or stale, known halts aside."""
    retries: int = Field(4, ge=0)
    """How many more times the missing members are fetched before the run fails."""
    retry_minutes: float = Field(5, ge=0)
    """The wait before each of those retries."""
    settle_minutes: float = Field(30, ge=0)
    """How long after the close a session's bar counts as finished."""
