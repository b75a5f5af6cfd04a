"""tslearn's k-means for time series."""

import warnings

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "h5py not installed")
    from tslearn.clustering import TimeSeriesKMeans


class FastTimeSeriesKMeans(TimeSeriesKMeans):
    pass
