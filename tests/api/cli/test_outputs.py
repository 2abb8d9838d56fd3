"""`dslc solve` names causes, labels and instances."""

import csv
import subprocess
import sys
from pathlib import Path

import pytest
from openpyxl import load_workbook

from dslc.cli import outputs

LINE = "m.dsl -p need=days.csv"


@pytest.fixture(autouse=True)
def model(run):
    Path("m.dsl").write_text(
        'set P = {"007", "=1+1"}\nparam need[P]\nvar x[P] in [0, 5]\nminimize 2 * sum(x)\n'
        "subject to\n    cover: x[p] >= need[p] for p in P\n"
    )
    Path("days.csv").write_text("day,007,=1+1\n2027-01-04,1,2\n2027-01-05,3,9\n")


def rows_of(name):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_json_has_dates_labels_and_conflicts(solved):
    first, second = solved(LINE, 3)
    assert (first["instance"], second["instance"]) == ("2027-01-04", "2027-01-05")
    assert first["labels"] == {"values": {"x": [["007", "=1+1"]]}, "duals": {"cover": [["007", "=1+1"]]}}
    assert "conflict" not in first and second["conflict"] == ["cover[=1+1]", "x[=1+1] <= 5"]


@pytest.mark.parametrize("line", [LINE, "m.dsl -p need=3,9"])
def test_the_conflict_is_printed(run, line):
    output = run(f"solve {line}", 3).stdout
    assert "cover[=1+1]\n  x[=1+1] <= 5" in output
    assert ("In instance 2027-01-05:" in output) == (line == LINE)


def test_instances_keep_their_dates_in_a_wide_file(run):
    run(f"solve {LINE} -o out.csv", 3)
    expected = [["instance", "status"], ["2027-01-04", "optimal"], ["2027-01-05", "infeasible"]]
    assert [row[:2] for row in rows_of("out.csv")] == expected


def test_a_tidy_file_has_duals_and_no_formula(run):
    run(f"solve {LINE} --tidy -o out.csv", 3)
    rows = rows_of("out.csv")
    assert rows[5][:5] == ["2027-01-04", "constraint", "cover", "'=1+1", ""]
    assert [float(cell) for cell in rows[5][5:]] == pytest.approx([2, 0], abs=1e-6)
    assert rows[6] == ["2027-01-05", "objective", "objective", "infeasible", "", "", ""]


def test_a_label_stays_text_in_a_workbook(run):
    run(f"solve {LINE} -o out.xlsx", 3)
    sheet = load_workbook("out.xlsx").active
    assert [(sheet[at].value, sheet[at].data_type) for at in ("D3", "D4")] == [("007", "s"), ("=1+1", "s")]
    assert sheet["E4"].value == pytest.approx(2) and sheet["E8"].value is None


def test_a_table_too_long_for_a_sheet_leaves_the_old_file(run, monkeypatch):
    monkeypatch.setattr(outputs, "SHEET_ROWS", 4)
    Path("out.xlsx").write_text("old")
    assert "write a .csv" in run(f"solve {LINE} -o out.xlsx", 1).stderr
    assert Path("out.xlsx").read_text() == "old"


def test_instances_count_on_from_one_batch_to_the_next(run):
    run(f"solve m.dsl -p 'need={[[1, 2]] * 20}' --tidy -o out.csv")
    assert [row[0] for row in rows_of("out.csv")[1::5]] == list(map(str, range(20)))


def test_a_label_that_the_terminal_cannot_encode_is_escaped(monkeypatch):
    Path("m.dsl").write_text('set P = {"Caf\u00e9"}\nvar x[P] >= 1\nminimize sum(x)', "utf-8")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert b"x[Caf\\xe9]" in subprocess.check_output([sys.executable, "-m", "dslc", "solve", "m.dsl"])
