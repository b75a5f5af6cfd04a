"""The market that a simulated account trades in. Arrays are sessions by tickers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from tasks.arrays.grid import Array, Grid
from tasks.arrays.moves import LONG, NEITHER, SessionMoves
from tasks.arrays.trailing import lag

# A smaller relative difference comes from the rounding of adjusted prices.
ROUNDING = 1e-5


@dataclass(frozen=True)
class Market:
    dates: pd.DatetimeIndex
    tickers: pd.Index
    # As quoted, and carried through halts and bad prints.
    close: Array
    open: Array
    # What one share has become overnight, in shares at the new quote: more after a split or a dividend, and less after
    # a doubtful gain. It also absorbs any change of the basis on which a source quotes.
    adjustment: Array
    can_buy: Array
    can_sell: Array
    # The ticker has no bar from this session on.
    has_ended: Array
    is_doubtful: Array
    traded_value: Array
    median_traded_value: Array
    # For the benchmark, with no doubtful move either way: by what factor a holding grows.
    growth_overnight: Array
    growth_in_session: Array

    @classmethod
    def of(cls, realised: pa.Table) -> Market:
        grid = Grid.of(realised)
        moves = SessionMoves.of(grid)
        has_price = ~np.isnan(moves.face_values)
        close = pd.DataFrame(np.where(has_price, grid.values("close"), np.nan)).ffill().to_numpy()
        overnight, in_session = moves.counted(LONG)
        step = np.nan_to_num(overnight + in_session - np.log(close / lag(close)))
        growth_overnight, growth_in_session = map(np.exp, moves.counted(NEITHER))
        return cls(
            grid.dates,
            grid.tickers,
            close,
            open=close * np.exp(-in_session),
            adjustment=np.where(np.abs(step) > ROUNDING, np.exp(step), 1),
            can_buy=has_price & ~(moves.is_locked & (moves.face_values > 0)),
            can_sell=has_price & ~(moves.is_locked & (moves.face_values < 0)),
            has_ended=~np.logical_or.accumulate(has_price[::-1])[::-1],
            is_doubtful=~np.isnan(moves.doubtful),
            traded_value=grid.values("traded_value"),
            median_traded_value=grid.values("median_traded_value"),
            growth_overnight=growth_overnight,
            growth_in_session=growth_in_session,
        )
