"""Qlib's LightGBM on Alpha158 with a rank label, on one core. benchmarks.against_qlib runs it in Qlib's environment.

python qlib_lightgbm.py DATA START END SCORES.parquet

It fits to the return from the close, notes the CPU time so far, and then fits to the return from the next open.
"""

import sys
import time

import pandas as pd
import qlib
from qlib.contrib.data.handler import Alpha158
from qlib.contrib.model.gbdt import LGBModel
from qlib.data.dataset import DatasetH
from qlib.data.dataset.handler import DataHandlerLP

# The values that Qlib publishes for this model.
PARAMETERS = {
    "learning_rate": 0.2,
    "max_depth": 8,
    "num_leaves": 210,
    "subsample": 0.8789,
    "colsample_bytree": 0.8879,
    "lambda_l1": 205.6999,
    "lambda_l2": 580.9768,
}
NEXT_RETURN = "Ref($close, -1) / $close - 1"


def fit_and_predict(dataset: DatasetH) -> pd.Series:
    model = LGBModel(num_threads=1, **PARAMETERS)
    model.fit(dataset, verbose_eval=0)
    return model.predict(dataset)


def main(data: str, start: str, end: str, output: str) -> None:
    qlib.init(provider_uri=data, kernels=1)
    days = pd.DatetimeIndex(qlib.data.D.calendar())
    # The last day before each span has its label inside that span.
    known = days[days < start][:-1]
    is_validation = known >= pd.Timestamp(start) - pd.DateOffset(months=6)
    training, validation = known[~is_validation][:-1], known[is_validation]
    segments = {"train": (training[0], training[-1]), "valid": (validation[0], validation[-1]), "test": (start, end)}
    ranking = [{"class": "DropnaLabel"}, {"class": "CSRankNorm", "kwargs": {"fields_group": "label"}}]
    handler = Alpha158("all", days[0], end, learn_processors=ranking, label=([NEXT_RETURN], ["LABEL0"]))
    scores = {"close": fit_and_predict(DatasetH(handler, segments))}
    seconds = time.process_time()

    features = handler.fetch(col_set="feature", data_key=DataHandlerLP.DK_R)
    del handler
    labels = qlib.data.D.features(qlib.data.D.instruments("all"), ["$from_open"]).swaplevel().reindex(features.index)
    ranks = (labels.groupby(level="datetime").rank(pct=True) - 0.5) * 12**0.5
    table = pd.concat({"feature": features, "label": ranks}, axis=1)
    table = table[ranks["$from_open"].notna() | (table.index.get_level_values("datetime") >= start)]
    # This label ends a session later, so each span ends a session sooner.
    segments |= {"train": (training[0], training[-2]), "valid": (validation[0], validation[-2])}
    scores["open"] = fit_and_predict(DatasetH(DataHandlerLP.from_df(table), segments))
    pd.DataFrame(scores).rename_axis(["as_of", "ticker"]).reset_index().assign(seconds=seconds).to_parquet(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
