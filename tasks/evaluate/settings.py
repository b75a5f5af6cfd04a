"""Settings of the portfolios that forecasts are judged by."""

from pydantic import Field

from tasks.settings import Settings


class EvaluateSettings(Settings):
    cost_bps: float = Field(15.0, ge=0, le=1000)
    """What each purchase and each sale costs, in basis points of the value traded: fees, tax, spread and impact."""

    portfolio_share: float = Field(0.1, gt=0, le=0.5)
    """The share of tickers that the portfolios buy from the top of the ranking, and sell short from the bottom."""
