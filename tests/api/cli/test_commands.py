"""`check`, `explain` and `solve`, and what all commands share."""

import csv
import json
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

ROUTE = "route.dsl --data N=nodes.csv --data E=edges.csv --data supply=nodes.csv"
PYTHON_MODEL = """\
import cvxpy as cp

def build(n=2):
    x, price = cp.Variable(n, name="x"), cp.Parameter(n, name="price")
    return cp.Problem(cp.Maximize(price @ x), [x >= 0, x <= 1])

problem = build()
broken = lambda: 1 / 0
"""


def test_version(run):
    assert run("--version").stdout == f"dslc {version('dslc')}\n"


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [
        ("--help", {"numpy"}),
        ("check typo.dsl", {"numpy"}),
        ("check pricing.dsl", {"torch"}),
        ("explain battery.dsl", {"torch", "sympy"}),
        ("explain route.dsl --latex", {"torch", "cvxpy", "pandas"}),
    ],
)
def test_slow_imports_wait_until_they_are_needed(run, arguments, absent):
    Path("typo.dsl").write_text("var flow\nminimize flwo")
    command = [sys.executable, "-X", "importtime", "-m", "dslc", *arguments.split()]
    result = subprocess.run(command, capture_output=True, text=True)
    log = result.stderr
    assert "did you mean `flow`?" in log if "typo" in arguments else result.returncode == 0
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in imported
    assert not imported & absent


def test_check_reports_the_size(run):
    report = json.loads(run("check battery.dsl -D T=48 --json").stdout)
    assert report["class"] == "linear program"
    assert report["variables"] == {"charge": [48], "discharge": [48], "level": [49]}
    assert "mixed-integer linear program" in run("check schedule.dsl --data jobs.json").stdout


def test_an_error_in_the_model_is_underlined_on_the_standard_error(run):
    Path("route.dsl").write_text(Path("route.dsl").read_text().replace("cost @ flow", "cost @ flwo"))
    result = run("check route.dsl", status=1)
    assert result.stdout == ""
    assert result.stderr == (
        "error: `flwo` is not declared\n"
        "  --> route.dsl:8:17\n"
        "   |\n"
        " 8 | minimize cost @ flwo\n"
        "   |                 ^^^^ did you mean `flow`?\n"
    )


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("check batery.dsl", 1, "did you mean `battery.dsl`"),
        ("check prices.csv", 1, "not a model file"),
        ("check missing.safetensors", 1, "cannot read"),
        ("check battery.dsl -D t=4", 1, "did you mean `T`"),
        ("check battery.dsl -D T=many", 1, '"many", not a number'),
        ("check battery.dsl -D T", 2, "NAME=VALUE"),
        ("check battery.dsl -D T=1 -D T=2", 2, "twice"),
        ("check route.dsl --data nodes.csv", 2, "NAME=nodes.csv"),
        ("check battery.dsl --data T=48", 2, "write -D T=48"),
        ("check battery.dsl -D T=1,000", 1, "`T` is one value, but its data has 2"),
        ("check route.dsl -D N=harbour", 1, 'as in ["harbour"]'),
        ("solve battery.dsl -p price=prices", 1, "there is no file prices; did you mean `prices.csv`"),
        ("solve battery.dsl -p price=route.dsl", 1, "not a kind of data file"),
        ("solve battery.dsl", 1, "--param price=FILE"),
        ("solve battery.dsl --param prize=prices.csv", 1, "did you mean `price`"),
        ("solve battery.dsl --param price=tariff.csv", 1, "48 steps"),
        (
            "solve battery.dsl --param price=prices.csv --param initial=1,2",
            1,
            "`price` has 3, `initial` has 2",
        ),
        ("solve battery.dsl --param price=prices.csv --param initial=9", 1, "`initial`"),
        ("solve battery.dsl --param price=prices.csv -o no/such.csv", 1, "no folder"),
        ("explain a.mps --latex", 2, "only a .dsl file"),
        ("compile battery.dsl --target fast", 2, "hsd"),
        ("compile battery.dsl -o battery.txt", 2, ".py"),
        ("export battery.dsl --param price=prices.csv -o a.mps", 1, "--instance"),
    ],
)
def test_mistakes_on_the_command_line(run, line, status, message):
    assert message in run(line, status).stderr


def test_solve_gives_values_and_duals_by_name(solved):
    (result,) = solved(f"{ROUTE} --param cost=edges.csv")
    assert (result["status"], result["objective"]) == ("optimal", pytest.approx(8))
    assert result["values"]["flow"] == pytest.approx([0, 1, 1, 0, 1, 0, 1], abs=1e-6)
    potentials = result["duals"]["balance"]
    assert potentials[-1] - potentials[0] == pytest.approx(8)


def test_tables_show_labels(run):
    assert ["flow[harbour,", "mill]", "1"] in map(
        str.split, run(f"solve {ROUTE} -p edges.csv").stdout.splitlines()
    )
    assert "3 instances: 3 optimal" in run("solve battery.dsl -p price=prices.csv").stdout
    assert "--all shows them" in run("solve schedule.dsl --data jobs.json -p tariff.csv").stdout


def test_values_stand_beside_their_instances_only_under_whole_headings(run):
    Path("m.dsl").write_text("set S\nparam c\nvar x[S] in [0, 1]\nmaximize c * sum(x)")
    assert "x[b]" in run("solve m.dsl -D S=a,b -p c=1,2").stdout
    output = run(f"solve m.dsl -D S={'a' * 500},b -p c=1,2").stdout
    assert "x[b]" not in output and "--json or -o FILE.csv" in output


def test_one_file_serves_several_names(solved):
    (result,) = solved("route.dsl --data N,supply=nodes.csv --data E,cost=edges.csv")
    assert result["objective"] == pytest.approx(8)


def test_sets_and_data_can_be_written_out(solved):
    line = """route.dsl -D N=a,b -D "E=[('a', 'b')]" -D 'supply={"b": -2, "a": 2}' --param cost=3"""
    assert solved(line)[0]["objective"] == pytest.approx(6)


def test_a_long_batch_keeps_its_order_and_shares_single_values(solved):
    np.save("demand.npy", demand := np.random.default_rng(0).uniform(0, 3, (100, 3)))
    stock = [result["values"]["stock"] for result in solved("newsvendor.dsl --param demand=demand.npy")]
    assert np.array(stock) == pytest.approx(demand, abs=1e-6)
    results = solved("battery.dsl --param price=prices.csv --param initial=3")
    assert [result["values"]["level"][0] for result in results] == pytest.approx([3, 3, 3])


def test_a_bad_value_late_in_a_batch_is_numbered_from_its_start(run):
    demand = np.ones((100, 3))
    demand[70, 1] = -1
    np.save("demand.npy", demand)
    assert run("solve newsvendor.dsl -p demand.npy", 1).stderr.endswith("entry [1] is -1 in instance 70\n")


def test_a_progress_bar_shows_in_a_terminal_only(run, monkeypatch):
    assert run("solve battery.dsl -p price=prices.csv").stderr.count("\n") == 1  # the line on the file
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert "3/3" in run("solve battery.dsl -p price=prices.csv").stderr


def test_an_instance_without_an_optimum_gives_status_3(run, solved):
    Path("m.dsl").write_text(
        "param low\nparam c\nvar x\nvar y >= 0\nminimize c * y\nsubject to\n  low <= x <= 1"
    )
    line = "m.dsl -p low=0,2,0 -p c=1,1,-1"
    results = solved(line, status=3)
    assert [result["status"] for result in results] == ["optimal", "infeasible", "unbounded"]
    assert len(results[1].pop("conflict")) == 2 and results[2]["ray"] == ["y"]
    assert results[1] == {"status": "infeasible", "objective": None, "values": None, "duals": None}
    assert "1 infeasible" in run(f"solve {line}", status=3).stdout


@pytest.fixture
def split(run):
    """A market split model, whose optimum takes hours to prove. Gives its arguments and its objective."""
    np.save("shares.npy", shares := np.random.default_rng(0).integers(0, 100, (6, 50)))
    Path("split.py").write_text(
        "import cvxpy as cp, numpy as np\n"
        "x, shares = cp.Variable(50, boolean=True, name='x'), np.load('shares.npy')\n"
        "problem = cp.Problem(cp.Maximize(1000 - cp.norm1(shares @ x - shares.sum(1) // 2)))\n"
    )
    return "split.py:problem", lambda x: 1000 - abs(shares @ x - shares.sum(1) // 2).sum()


def test_a_stopped_search_shows_its_point_and_gap(run, split):
    model, objective = split
    output = run(f"solve {model} --time-limit 1 --json -o out.csv", status=3)
    result = json.loads(output.stdout)
    assert output.stderr == ""
    assert result["status"] == "feasible" and result["objective"] == objective(result["values"]["x"])
    assert result["gap"] == pytest.approx(1000 / result["objective"] - 1)
    with open("out.csv", newline="") as file:
        headings, row = csv.reader(file)
    assert (headings[3], headings[-1]) == ("x[0]", "gap")
    assert list(map(float, row[2:])) == [result["objective"], *result["values"]["x"], result["gap"]]


def test_a_long_search_shows_its_progress_in_a_terminal(run, split, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    output = run(f"solve {split[0]} --time-limit 1.5", status=3)
    assert re.search(r"searching for \d+ s: best \d+, gap", output.stderr)
    assert re.match(r"status: feasible\nobjective: \d+\ngap: 0\.\d+\n", output.stdout)


def test_a_stop_without_a_point_names_the_time_limit(run, split):
    output = run(f"solve {split[0]} --time-limit 1e-9", status=3)
    assert output.stdout == "status: not_converged\n" and "--time-limit" in output.stderr


def test_a_gap_ends_a_search_early(run, solved, split):
    model, objective = split
    (result,) = solved(f"{model} --gap 0.2")
    assert result["status"] == "optimal" and 0 < result["gap"] <= 0.2
    assert objective(result["values"]["x"]) * (1 + result["gap"]) == pytest.approx(1000)
    assert "`gap` must be" in run(f"solve {model} --gap -1", status=1).stderr
    assert solved(f"{model} --gap 20%") == [result]
    for gap in ("5", "1", "five"):
        assert "0.05" in run(f"solve {model} --gap {gap}", status=2).stderr


def test_a_table_has_gaps_only_if_a_search_may_end_early(run):
    Path("m.dsl").write_text("param low\nvar x integer\nminimize x\nsubject to\n  low <= x <= 3")
    assert "gap" not in run("solve m.dsl -p low=3.5,1.5", status=3).stdout
    rows = list(map(str.split, run("solve m.dsl -p low=3.5,1.5 --gap 0.01", status=3).stdout.splitlines()))
    assert ["instance", "status", "objective", "x", "gap"] in rows and ["1", "optimal", "2", "2", "0"] in rows


def test_csv_keeps_any_label_as_text(run, awkward):
    model, labels = awkward
    assert "class[[red]]" in run(f"solve {model} -p self=0.25 -o out.csv").stdout
    with open("out.csv", newline="") as file:
        (row,) = csv.DictReader(file)
    assert [float(row[f"class[{label}]"]) for label in labels] == pytest.approx([0.5] * len(labels))


def test_a_python_file_gives_a_problem_or_a_function(run, solved):
    Path("model.py").write_text(PYTHON_MODEL)
    assert solved("model.py:problem -p price=1,2")[0]["objective"] == pytest.approx(3)
    assert solved("model.py:build -D n=3 -p price=1,2,4")[0]["objective"] == pytest.approx(7)
    assert "model.py:8 raised ZeroDivisionError" in run("check model.py:broken", 1).stderr
    assert "model.py:problem" in run("check model.py:other", 1).stderr
    assert "the model itself" in run("compile model.py:problem", 2).stderr


def test_names_that_cvxpy_repeats_are_told_apart(solved):
    Path("twice.py").write_text(
        "import cvxpy as cp\n"
        "xs = [cp.Variable(name=name) for name in ('x', 'x', 'x_2')]\n"
        "ps = [cp.Parameter(name='p') for _ in xs]\n"
        "problem = cp.Problem(cp.Minimize(sum(xs)), [x >= p for x, p in zip(xs, ps)])\n"
    )
    (result,) = solved("twice.py -p p=1 -p p_2=2 -p p_3=3")
    assert result["values"] == pytest.approx({"x": 1, "x_3": 2, "x_2": 3})


def test_explain_traces_rows_slacks_and_presolve(run):
    tables = json.loads(run("explain newsvendor.dsl --json").stdout)["tables"]
    assert {"rows": "0", "from": "constraint shelf", "entries": "shelf"} in tables["rows"]
    assert "function pos(stock - demand)" in [row["from"] for row in tables["slacks"]]
    assert "demand" in [row["depends on"] for row in tables["standard form"]]
    removed = json.loads(run(f"explain {ROUTE} --json").stdout)["tables"]["removed"]
    assert ("drop_dependent_rows", "constraint balance") in [(row["by"], row["from"]) for row in removed]
    assert "flow[bridge, station]" in run(f"explain {ROUTE} --all").stdout


def test_cones_are_counted_and_traced_but_not_exported(run):
    Path("ball.dsl").write_text("var x[3]\nmaximize sum(x)\nsubject to\n  norm(x) <= 1\n  exp(x[1:]) <= 2")
    assert "second-order cones 1, exponential cones 2" in run("check ball.dsl").stdout
    assert json.loads(run("explain ball.dsl --json").stdout)["tables"]["cones"] == [
        {"columns": "6-11", "kind": "exponential", "cones": 2, "size": 3, "from": "function exp(x[1:])"},
        {"columns": "12-15", "kind": "second-order", "cones": 1, "size": 4, "from": "function norm(x)"},
    ]
    assert "an MPS file cannot hold" in run("export ball.dsl -o ball.mps", 1).stderr
    assert not Path("ball.mps").exists()


def test_latex_needs_no_data(run):
    latex = run("explain route.dsl --latex").stdout
    assert r"\textit{cost}^{\top} \, \textit{flow}" in latex
    assert r"\sum_{\substack{(i, j) \in E \\ i = n}} {\textit{flow}}_{i, j}" in latex
    assert r"\forall\, n \in N \tag{balance}" in latex


@pytest.mark.parametrize(
    ("formula", "latex"),
    [
        ("x - (y - 1)", r"x - \left(y - 1\right)"),
        ("x @ (y * alpha)", r"x^{\top} \, \left(y \, \alpha\right)"),
        ("-(x + y) * 2", r"\left(- \left(x + y\right)\right) \, 2"),
        ("x - 2 * y / (alpha + 1)", r"x - \frac{2 \cdot y}{\alpha + 1}"),
        ("(x + y) ** 2 - -1", r"{\left(x + y\right)}^{2} - \left(-1\right)"),
        (
            "sum(x + k for k in range(1, 4)) * alpha",
            r"\left(\sum_{\substack{k \in \{1, \dots, 3\}}} \left(x + k\right)\right) \, \alpha",
        ),
    ],
)
def test_latex_keeps_the_order_of_operations(run, formula, latex):
    Path("m.dsl").write_text(f"data alpha = 1\nvar x\nvar y\nminimize {formula}")
    assert run("explain m.dsl --latex").stdout.splitlines()[1].partition("& ")[2] == latex


def test_latex_keeps_any_label_as_text(run, awkward):
    latex = run("explain '2 class.dsl' --latex").stdout
    assert r"\text{\$x\^{}2\$ \& 50\% \{\#\} \textbackslash{}end\{align*\}}" in latex
    assert r"\textit{\_x}" in latex
