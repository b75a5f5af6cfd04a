import pandas as pd
import pyarrow as pa

from storage.cache import Outputs
from storage.schemas.fit import SCREEN, ZSCORES
from storage.schemas.market import QUALITY
from storage.tables import Ref, conform
from tasks.arrays.grid import Grid
from tasks.outliers.screen import screen_outliers, zscores
from tasks.outliers.settings import OutlierSettings
from tasks.stage import stage


@stage("outliers")
def find_outliers(history: Ref, settings: OutlierSettings) -> Outputs:
    """Each ticker's z-scores, and the tickers whose price ran away from its first part."""
    grid = Grid.of(history.arrow(["date", "ticker", "log_return", "is_suspect", "is_member"]))
    screen = screen_outliers(grid, settings)
    z = pa.array(grid.gather(zscores(grid, screen)), from_pandas=True).cast(pa.float32())
    return {
        "screen": conform(screen, SCREEN),
        "zscores": pa.table([grid.table["date"], grid.table["ticker"], z, grid.table["is_member"]], schema=ZSCORES),
        "quality": conform(_describe(screen.dropna(subset="crossed_on")), QUALITY),
    }


def _describe(outliers: pd.DataFrame) -> pd.DataFrame:
    return outliers.assign(
        date=outliers["crossed_on"],
        kind="outlier",
        action="left out of training",
        detail=[f"|z| reached {z:,.0f}" for z in outliers["peak_z"]],
        known_on=outliers["cutoff"],
        last_date=None,
        length=None,
    )
