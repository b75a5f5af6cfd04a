"""Adds a turnover feature and a LightGBM member, and compares them with the default.

    pip install lightgbm
    python examples/own_feature_and_model.py MARKET PRICES START

The prices need a column `shares`, the number of shares outstanding.
"""

import sys

from lightgbm import LGBMRegressor

import afterbell


@afterbell.feature
def turnover(data):
    return (data["volume"] / data["shares"]).rolling(20, min_periods=10).mean()


@afterbell.model
def lightgbm():
    return LGBMRegressor(n_estimators=150, learning_rate=0.06, min_child_samples=500, colsample_bytree=0.3, verbose=-1)


def main(market, prices, start):
    own = {"columns.extra": ["shares"], "features.inputs": ["+turnover"], "train.models": ["+lightgbm"]}

    afterbell.backtest(market, start, prices=prices, fit_once=True, label="default")
    result = afterbell.backtest(market, start, prices=prices, fit_once=True, settings=own, label="own")

    print(result, end="\n\n")
    print(result.metrics.query("period == 'all' and horizon == 1").set_index("model")["rank_ic"], end="\n\n")
    print(result.importance.head(10), end="\n\n")
    print(afterbell.compare(market, "own", "default"))


if __name__ == "__main__":
    main(*sys.argv[1:])
