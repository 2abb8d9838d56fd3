"""Instances keep their labels, several files are matched by them, and each reading is reported."""

from pathlib import Path

import pytest

from dslc import InputError
from dslc.cli.inputs import open_model, read_instances


@pytest.fixture
def instances(run):
    Path("two.dsl").write_text("param a[2]\nparam b\nvar x[2]\nminimize sum_squares(x - a - b)")
    Path("a.csv").write_text("date,hour,a\n2030-01-14,1,3\n2030-01-14,2,4\n2030-01-13,1,1\n2030-01-13,2,2")

    def read(b):
        Path("b.csv").write_text(b)
        return read_instances(open_model("two.dsl", (), ()), ["a=a.csv", "b=b.csv"])

    return read


@pytest.mark.parametrize("b", ["day,b\n14/01/2030,20\n13/01/2030,10", "b\n10\n20", "run,b\nx,10\ny,20"])
def test_files_are_matched_by_date_or_else_by_position(instances, b):
    found = instances(b)
    assert found.labels == ("2030-01-13", "2030-01-14")
    assert [value.tolist() for value in found.values] == [[[1, 2], [3, 4]], [10, 20]]


def test_files_of_other_days_are_refused(instances):
    with pytest.raises(InputError, match='`a` has the instance "2030-01-13", but `b` does not'):
        instances("day,b\n2030-01-14,10\n2030-01-15,20")


def test_a_command_says_how_it_read_each_file(run):
    Path("one.dsl").write_text("set P\ndata cost[P]\nvar x[P] >= cost\nminimize sum(x)")
    Path("p.csv").write_text('firm,cost\n# old,1\na,"1,200"\nb,"2,500"\nTotal,"3,700"')
    result = run("solve one.dsl --data P,cost=p.csv --decimal . --json")
    assert result.stdout.startswith('{"status": "optimal", "objective": 3700')
    assert result.stderr == (
        "read p.csv: skipped a comment on line 2; skipped the total on line 5; "
        '`P` from "firm", 2 members; `cost` from "cost" by "firm", 2 rows\n'
    )


@pytest.mark.parametrize("model", ["slots.dsl", "slots.safetensors"])
@pytest.mark.parametrize(
    ("table", "labels"),
    [
        ("when,p\n2030-01-05 12:00,2\n2030-01-05 00:00,1", ["2030-01-05 00:00", "2030-01-05 12:00"]),
        ("2030-01-05 12:00,2030-01-05 00:00\n2,1", ["2030-01-05 00:00", "2030-01-05 12:00"]),
        (
            "when,p\n2030-01-05 00:00,1\n2030-01-05 12:00,2\n2030-01-06 00:00,3\n2030-01-06 12:00,4",
            ["00:00", "12:00"],
        ),
    ],
)
def test_results_for_later_days_do_not_carry_the_compiled_dates(run, solved, model, table, labels):
    Path("slots.dsl").write_text(
        'set S = {"2030-01-01 00:00", "2030-01-01 12:00"}\nparam p[S]\nvar x[S] >= p\nminimize sum(x)'
    )
    Path("later.csv").write_text(table)
    run("compile slots.dsl -o slots.safetensors")
    first = solved(f"{model} -p later.csv")[0]
    assert first["labels"]["values"]["x"] == [labels]
    assert first["values"]["x"] == pytest.approx([1, 2])
