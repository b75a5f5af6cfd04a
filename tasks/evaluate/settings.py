"""Settings of the decile portfolios, which are diagnostics of the ranking. The verdict rests on the account."""

from pydantic import Field

from tasks.settings import Settings


class EvaluateSettings(Settings):
    cost_bps: float = Field(15.0, ge=0, le=1000)
    """What each trade of the decile portfolios costs, in basis points. The account has its own costs."""

    portfolio_share: float = Field(0.1, gt=0, le=0.5)
    """The share of tickers that those portfolios buy from the top of the ranking, and sell short from the bottom."""
