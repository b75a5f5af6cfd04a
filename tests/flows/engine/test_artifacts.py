import base64
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from flows.engine.on_prefect.artifacts import artifact_key
from flows.engine.on_prefect.chart import BOTTOM, LEFT, RIGHT, TOP, line_chart


def test_every_pipeline_gets_a_key_of_its_own_that_prefect_accepts():
    keys = {artifact_key(name, "clusters", False) for name in ("us", "US", "my_us", "my-us", "한국", "日本")}
    assert len(keys) == 6 and "us-clusters" in keys
    assert all(re.fullmatch(r"[a-z0-9][a-z0-9-]*", key) for key in keys)


def test_a_chart_spans_its_frame_skips_gaps_and_keeps_names_as_text():
    chart = line_chart(pd.DataFrame({"<b>&": [1.0, np.inf, 3.0]}, index=[10, 20, 30]), "Loss")
    svg = ElementTree.fromstring(base64.b64decode(re.search(r"base64,(.*)\)", chart)[1]))
    points = {tuple(map(float, point.split(","))) for point in svg.find("{*}polyline").get("points").split()}
    assert points == {(LEFT, BOTTOM), (RIGHT, TOP)}
    assert "<b>&" in [text.text for text in svg.findall("{*}text")]
