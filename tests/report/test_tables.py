import csv
import re

import pytest
from hypothesis import given

from earguard.bench.metrics.statistics import Estimate
from earguard.errors import UsageError
from earguard.report.tables import Table
from tests.report.markup import UNTRUSTED_TEXT


@given(UNTRUSTED_TEXT)
def test_to_markdown_escapes_untrusted_text(text):
    markdown = Table("", "", ["a"], [[text]]).to_markdown()
    assert "".join(re.findall(r"(?<!\\)[|<\n]", markdown)) == "||\n||\n||"


def test_format_rows_omits_empty_columns():
    table = Table("", "", ["a", "b", "c"], [[1, None, None], [2, None, 0]])
    assert table.format_rows() == [["a", "c"], ["1", ""], ["2", "0"]]


def test_with_column_prefers_two_cell_keys():
    table = Table("", "", ["a", "b"], [["x", "1"], ["x", "2"], ["y", "1"]])
    extended_table = table.with_column("c", {"x": "general", "x 2": "specific"})
    assert [row[-1] for row in extended_table.rows] == ["general", "specific", None]


def test_to_csv_splits_estimates_into_numbers():
    rows = [["a", Estimate(0.5, 0.125, 0.875, ".1%", 2, 4), Estimate(2.0, 1.0, 3.0, ".2f")], ["b", None, -1.5]]
    assert Table("", "", ["Name", "Rate", "Cost"], rows).to_csv().splitlines() == [
        "Name,Rate,Rate low,Rate high,Rate count,Rate total,Cost,Cost low,Cost high",
        "a,0.5,0.125,0.875,2,4,2.0,1.0,3.0",
        "b,,,,,,-1.5,,",
    ]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        pytest.param("=1+1", "'=1+1", id="formula"),
        pytest.param(" @SUM(A1)", "' @SUM(A1)", id="leading_space"),
        pytest.param("-2+3", "'-2+3", id="leading_sign"),
        pytest.param("\t=1", r"\t=1", id="leading_tab"),
        pytest.param(-1e-9, "-1e-09", id="negative_number"),
        pytest.param('say "a, b"', 'say "a, b"', id="quotes"),
    ],
)
def test_to_csv_keeps_text_as_text(cell, expected):
    assert list(csv.reader(Table("", "", ["a"], [[cell]]).to_csv().splitlines())) == [["a"], [expected]]


def test_to_latex_escapes_special_characters():
    assert Table("", "", ["a_b", "1%"], [[r"[\input{x} & $", "~^#"]]).to_latex().splitlines() == [
        r"\begin{tabular}{ll}",
        r"\toprule",
        r"a\_b & 1\% \\",
        r"\midrule",
        r"{[}\textbackslash{}input\{x\} \& \$ & \textasciitilde{}\textasciicircum{}\# \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


@pytest.mark.parametrize(("suffix", "expected_start"), [(".csv", "b\n2"), (".md", "| b |"), (".tex", r"\begin")])
def test_save_selects_format_by_suffix(tmp_path, suffix, expected_start):
    path = tmp_path / f"table{suffix}"
    Table("", "", ["a", "b"], [[1, 2]]).select_columns("b").save(path)
    assert path.read_text().startswith(expected_start)


def test_save_unknown_suffix(tmp_path):
    with pytest.raises(UsageError, match=r"must end in one of \.csv"):
        Table("", "", ["a"], [[1]]).save(tmp_path / "table.xlsx")


def test_select_columns_unknown_column():
    with pytest.raises(UsageError, match="choose from 'a'"):
        Table("", "", ["a"], [[1]]).select_columns("b")


def test_repr_aligns_columns():
    assert repr(Table("Title", "", ["a", "b"], [["long", 1]])) == "Title\na     b\nlong  1"
