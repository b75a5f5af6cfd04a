from typing import Literal

from pydantic import Field

from tasks.settings import Settings


class ClusterSettings(Settings):
    n_clusters: int = Field(4, ge=1, le=64)
    """How many clusters to make."""
    metric: Literal["euclidean", "dtw", "softdtw"] = "euclidean"
    """How two price paths are compared."""
    max_iter: int = Field(100, ge=1)
    """The most rounds of k-means."""
    band: int = Field(0, ge=0)
    """With dtw, how many sessions a path may be shifted by (a Sakoe-Chiba band). 0 is no limit."""
