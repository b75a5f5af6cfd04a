from pydantic import Field

from tasks.settings import Settings


class OutlierSettings(Settings):
    train_rate: float = Field(0.7, ge=0.2, le=0.8)
    """The share of the history's sessions that standardise each price, and that make the clusters on prices."""
    threshold: float = Field(100, gt=0)
    """A ticker whose |z| later passes this is left out of training, and of the clusters on prices."""
