"""MPS and LP files in, and MPS out, against HiGHS."""

import gzip
from pathlib import Path

import highspy
import pytest
import torch

import dslc

MPS = """\
NAME shop
OBJSENSE
    MAX
ROWS
 N profit
 L wood
 E pairs
COLUMNS
    M1 'MARKER' 'INTORG'
    tables profit 5 wood 2
    M2 'MARKER' 'INTEND'
    chairs profit 1 wood 1
    chairs pairs 1
    scrap profit -1 pairs 1
RHS
    RHS profit -10 wood 7.5
    RHS pairs 4
RANGES
    RNG wood 3
BOUNDS
 UP BND tables 9
 MI BND scrap
ENDATA
"""
LP = """\
Minimize
 obj: - x - 2 y + [ 2 x^2 + 2 x * y + 4 y^2 ] / 2 + 3
Subject To
 total: x + y <= 0.5
Bounds
 x free
End
"""


def highs_solve(path):
    highs = highspy.Highs()
    highs.silent()
    assert highs.readModel(str(path)) == highspy.HighsStatus.kOk
    highs.run()
    return highs


@pytest.mark.parametrize(("name", "text"), [("m.mps", MPS), ("m.lp", LP)], ids=["mps", "lp"])
def test_a_file_solves_as_in_highs_and_survives_a_round_trip(run, solved, name, text):
    Path(name).write_text(text)
    Path(f"{name}.gz").write_bytes(gzip.compress(text.encode()))
    original = highs_solve(name)
    for source in (name, f"{name}.gz"):
        (result,) = solved(source)
        assert result["objective"] == pytest.approx(original.getObjectiveValue())
        assert result["values"]["x"] == pytest.approx(original.getSolution().col_value, abs=1e-6)
    run(f"export {name} -o copy.mps")
    copy = highs_solve("copy.mps")
    assert copy.getObjectiveValue() == pytest.approx(original.getObjectiveValue())
    for field in ("col_names_", "sense_", "offset_", "integrality_"):
        assert getattr(copy.getLp(), field) == getattr(original.getLp(), field)
    assert set(copy.getLp().row_names_) == set(original.getLp().row_names_)


def test_costs_are_a_labelled_parameter(run, solved):
    Path("m.mps").write_text(MPS)
    Path("costs.csv").write_text("scrap,chairs,tables\n0,0,1\n0,-1,-1\n")
    assert [r["objective"] for r in solved("m.mps -p cost=costs.csv")] == pytest.approx([13, 7.5])
    cost = torch.tensor([5.0, 1, -1], requires_grad=True)
    dslc.compile("m.mps")(cost)[0].backward()
    assert cost.grad[0] > 0


@pytest.mark.parametrize(
    "model",
    [
        "route.dsl --data N=nodes.csv --data E=edges.csv --data supply=nodes.csv -p edges.csv",
        "newsvendor.dsl -p 6,3,5",
        "schedule.dsl --data jobs.json -p tariff.csv",
        "pricing.dsl -p base.json",
        "textbook/blending.dsl",
        "textbook/portfolio.dsl",
        "textbook/staffing.dsl",
        "textbook/tour.dsl",
    ],
    ids=lambda model: model.split()[0],
)
def test_highs_finds_the_same_optimum_in_an_export(run, solved, model):
    run(f"export {model} -o out.mps")
    assert highs_solve("out.mps").getObjectiveValue() == pytest.approx(
        solved(model)[0]["objective"], rel=1e-6
    )


def test_an_export_keeps_names_and_fixed_variables(run):
    Path("m.dsl").write_text(
        "var x[2] >= 0\nvar y\nminimize sum(x) + y\nsubject to\n  y == 3\n  need: sum(x) >= 1"
    )
    run("export m.dsl -o out.mps.gz")
    Path("out.mps").write_bytes(gzip.decompress(Path("out.mps.gz").read_bytes()))
    highs = highs_solve("out.mps")
    assert (highs.getLp().col_names_, highs.getLp().row_names_) == (["x[0]", "x[1]", "y"], ["need"])
    assert (highs.getSolution().col_value[2], highs.getObjectiveValue()) == (3, 4)


@pytest.mark.parametrize("rule", ["2 <= x + y <= p", "2 <= x <= p", "0 <= x <= -p"])
def test_an_infeasible_instance_stays_infeasible(run, solved, rule):
    Path("m.dsl").write_text(f"param p\nvar x\nvar y\nminimize 0\nsubject to\n  {rule}")
    run("export m.dsl -p 1 -o out.mps")
    assert highs_solve("out.mps").getModelStatus() == highspy.HighsModelStatus.kInfeasible
    assert solved("out.mps", 3)[0]["status"] == "infeasible"


def test_an_export_drops_no_coefficient_that_matters(run):
    Path("m.dsl").write_text("var x[2] >= 0\nmaximize sum(x)\nsubject to\n  1e-14 * sum(x) <= 1")
    assert "1e-12" in run("export m.dsl -o out.mps", 1).stderr


def test_any_name_is_safe_in_mps(run, solved, awkward):
    model, labels = awkward
    run(f"export {model} -p self=0.25 -o out.mps")
    highs = highs_solve("out.mps")
    assert len(set(highs.getLp().col_names_)) == len(labels) + 4
    assert highs.getObjectiveValue() == pytest.approx(solved(f"{model} -p self=0.25")[0]["objective"])


def test_a_smooth_objective_cannot_be_exported(run):
    Path("m.dsl").write_text("var x\nminimize exp(x) - x")
    assert "cannot hold" in run("export m.dsl -o out.mps", 1).stderr


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.mps", b"", "not a valid MPS"),
        ("m.mps", MPS[: MPS.index("RHS")].encode(), "not a valid MPS"),
        ("m.mps", MPS.replace("chairs pairs", "chairs pears").encode(), "pears"),
        ("m.mps", MPS.replace(" UP BND", " SC BND").encode(), "semi-continuous"),
        ("m.lp", b"a shopping list", "not a valid LP"),
        ("m.mps.gz", gzip.compress(MPS.encode())[:-20], "cannot be read"),
    ],
    ids=["empty", "truncated", "unknown row", "semi-continuous", "prose", "truncated gzip"],
)
def test_refused_files(run, name, content, message):
    Path(name).write_bytes(content)
    assert message in run(f"check {name}", 1).stderr
