from typing import Literal

from pydantic import Field

from tasks.settings import Settings


class ClusterSettings(Settings):
    on: Literal["returns", "prices"] = "returns"
    """What is clustered: trailing returns less the market's, or standardised price paths."""
    n_clusters: int = Field(0, ge=0, le=64)
    """How many clusters to make. 0 is one for every 12 tickers, from 2 to 40, or 4 on prices."""
    metric: Literal["euclidean", "dtw", "softdtw"] = "euclidean"
    """How two series are compared. dtw and softdtw bend price paths, so with them the clusters are on prices."""
    max_iter: int = Field(100, ge=1)
    """The most rounds of k-means."""
    band: int = Field(0, ge=0)
    """With dtw, how many sessions a path may be shifted by (a Sakoe-Chiba band). 0 is no limit."""
