import ast
import re
from pathlib import Path

import pandas as pd
import pytest

from storage.notes import Finding, quality_table, warning
from tasks.messages import TEMPLATES, in_words, quality_in_words

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def source():
    """Every node of the code that can make a note."""
    paths = [path for package in ("flows", "tasks", "storage") for path in (ROOT / package).rglob("*.py")]
    trees = [ast.parse(path.read_bytes()) for path in paths if "messages" not in str(path.relative_to(ROOT))]
    return [node for tree in trees for node in ast.walk(tree)]


def name_called(node):
    return getattr(node.func, "id", None) or getattr(node.func, "attr", None)


def test_every_kind_of_note_has_words_and_is_given_the_figures_in_them(source):
    calls = [node for node in source if isinstance(node, ast.Call) and name_called(node) in ("note", "warning", "Note")]
    calls = [call for call in calls if not (isinstance(call.func, ast.Attribute) and call.func.attr == "warning")]
    spelled_out = [(call.args[0].value, call) for call in calls if isinstance(call.args[0], ast.Constant)]
    assert len(spelled_out) > 50
    assert {kind for kind, _ in spelled_out} <= TEMPLATES.keys()
    for kind, call in spelled_out:
        figures = {keyword.arg for keyword in call.keywords}
        if isinstance(TEMPLATES[kind], str) and isinstance(call.func, ast.Name) and call.func.id != "Note":
            assert None in figures or set(re.findall(r"{(\w+)", TEMPLATES[kind])) <= figures, kind


def test_no_words_are_kept_for_a_kind_that_nothing_names(source):
    """This also catches a misspelling in a kind that is passed by a variable."""
    assert TEMPLATES.keys() <= {node.value for node in source if isinstance(node, ast.Constant)}


def test_braces_in_a_figure_stay_text():
    causes = [("HTTP {500}", ["{A}", "B"]), ("no reply", ["C"])]
    note = warning(
        "members not fetched", count=3, members=2000, day=pd.Timestamp("2024-03-08"), causes=causes, taken_over=[]
    )
    assert in_words(note) == "3 of 2,000 members have no price for 2024-03-08: HTTP {500} ({A}, B); no reply (C)."


def test_users_get_the_extent_of_a_run_in_its_detail():
    first, last = pd.to_datetime(["2024-03-04", "2024-03-06"])
    runs = [("A", last, 3), (None, last, 3), ("B", first, 1), ("C", None, None)]
    table = quality_in_words(
        quality_table(Finding(ticker, "kind", "left out", "why", first, first, *extent) for ticker, *extent in runs)
    )
    assert table.column_names == ["ticker", "date", "kind", "action", "detail", "known_on"]
    assert table["detail"].to_pylist() == ["why (3 bars, to 2024-03-06)", "why (3 days, to 2024-03-06)", "why", "why"]
