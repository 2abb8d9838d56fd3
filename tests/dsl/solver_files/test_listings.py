"""An MPS or LP file gives the model that it spells, or an error with the line and the cause."""

import random
import re

import highspy
import numpy as np
import pytest
import scipy.sparse as sp

import dslc
from dslc.dsl.solver_files.model import read_listing

INF = np.inf
MARKED = " m 'MARKER' 'INTORG'\n x obj -1 c 1\n m 'MARKER' 'INTEND'\n"
TWO = " x obj -3 c 1\n y obj -3 c 1\n"
FIXED = """\
NAME          two words
ROWS
 N  the cost
 L  row 1
COLUMNS
    MARKER                 'MARKER'                 'INTORG'
    x 1       the cost           -1.   row 1               2.           00000070
    MARKER                 'MARKER'                 'INTEND'
RHS
              row 1               9.
BOUNDS
 UP           x 1                 7.
ENDATA
"""


def mps(head="", rows=" N obj\n L c\n", columns=" x obj -1 c 1\n", rhs=" rhs c 10\n", tail=""):
    return "m.mps", f"NAME t\n{head}ROWS\n{rows}COLUMNS\n{columns}RHS\n{rhs}{tail}ENDATA\n"


def bounds(*lines, **parts):
    return mps(tail="BOUNDS\n" + "".join(f" {line}\n" for line in lines), **parts)


def lp(objective="x", rows=" c: x >= 1\n", tail="", sense="Minimize"):
    return "m.lp", f"{sense}\n obj: {objective}\nSubject To\n{rows}{tail}End\n"


def edited(file, old, new):
    assert old in file[1]
    return file[0], file[1].replace(old, new)


@pytest.fixture
def write(tmp_path):
    def written(name, text):
        (tmp_path / name).write_bytes(text.encode("latin-1"))
        return tmp_path / name

    return written


# Each optimum is worked out by hand.
OPTIMA = {
    "the sense in full": (mps("OBJSENSE MAXIMIZE\n", columns=" x obj 3 c 2\n", rhs=" r c 8 obj -5\n"), 17),
    "the sense below": (mps("OBJSENSE\nMAX\n", columns=" x obj 1 c 1\n"), 10),
    "a named objective": (mps("OBJNAME\n obj\n", " N a\n N obj\n L c\n", " x obj -1 c 1\n x a 1\n"), -10),
    "a second free row": (mps("", " N obj\n N a\n L c\n", " x obj -1 c 1\n x a 5\n", " r c 10 a 7\n"), -10),
    "names like sections": (mps(columns=" x obj -1 c 1\nname obj -2 c 1\n RHS obj -3 c 1\n"), -30),
    "free, then a bound": (bounds("FR b x", "UP b x 4"), -4),
    "a tighter bound": (bounds("UP b x 6", "UP b x 4"), -4),
    "bounds without a name": (bounds("MI x", "UP x -2"), 2),
    "a marked column": (mps(columns=MARKED), -1),
    "a marked column with a bound": (bounds("LO b x 0", columns=MARKED, rhs=" c 9.5\n"), -9),
    "an integer bound": (bounds("UI b x 3.5"), -3),
    "alternative bounds": (bounds("UP a x 4", "UP b x 2", "UP b y 1", columns=TWO), -30),
    "alternative right sides": (mps(rhs=" a c 10\n b c 3\n"), -10),
    "Fortran's exponent": (mps(rhs=" r c 1.5D1\n"), -15),
    "a comment": (mps(columns="* caf\xe9\n x obj -1 $ c 1\n x c 2\n"), -5),
    "a lazy row": (mps(rows=" N obj\nLAZYCONS\n L c\n"), -10),
    "a triangle": (mps(columns=TWO, tail="QUADOBJ\n x x 2\n x y 1\n y y 2\n"), -3),
    "a section of the objective": (mps(columns=TWO, tail="QSECTION obj\n x x 2 y 1\n y y 2\n"), -3),
    "both triangles": (mps(columns=TWO, tail="QMATRIX\n x x 2\n x y 1\n y x 1\n y y 2\n"), -3),
    "a Hessian after the end": (mps(tail="ENDATA\nNAME t\nQUADOBJ\n x x 0.5\n"), -1),
    "notes after the end": (edited(mps(), "ENDATA\n", "ENDATA\nIMPORTANCES\n x 2\n"), -10),
    "fixed format": (("m.mps", FIXED), -4),
    "Windows' lines": (edited(lp(), "\n", "\r\n"), 1),
    "a constant on the left": (lp(rows=" x - 4 >= 5\n"), 9),
    "repeated terms": (lp("1 + x + 2x - - 3", " c: 3 x - x >= 4\n"), 10),
    "a range": (lp("y - x", " 1 <= x + 1 <= 4\n d: 5 >= 2 y >= 3\n"), -1.5),
    "a limit first": (lp(rows=" 2 <= x\n 0 >= -1\n x <= 3\n"), 2),
    "no spaces": (lp("2x+3e1y", "c:x>=1 d:y=>2\n"), 62),
    "a wide bound on a binary": (lp(tail="Bounds\n x <= 5\nBinary\n x\n", sense="Maximize"), 1),
    "a fixed binary": (lp(rows="", tail="Bounds\n x = 1\nBinary\n x\n"), 1),
    "names like headings": (lp("end +\n bin", " st: end + bin >= 1.5\n", "General\n end\n bin\n"), 2),
    "indexed names": (lp("f[a,b-c] + inflow", " c[1]: f[a,b-c] + inflow >= 3\n"), 3),
    "a halved bracket": (lp("- 3 x - 3 y + [ 2 x^2 + 2 x * y + 2 y ^ 2 ]/2"), -3),
    "a plain bracket": (lp("4 x - [ x * x ]", sense="max"), 4),
}


@pytest.mark.parametrize("name", OPTIMA)
def test_a_file_has_the_optimum_that_it_spells(write, name):
    file, optimum = OPTIMA[name]
    assert dslc.compile(write(*file)).solve().objective == pytest.approx(optimum, abs=1e-6)


@pytest.mark.parametrize(
    "file",
    [lp(tail="Bounds\n 3.5 <= y <= 3\n"), lp(rows=" 2 <= x + y <= 1\n"), bounds("LO b x 0", "UP b x -1")],
)
def test_limits_that_cross_are_infeasible(write, file):
    assert dslc.compile(write(*file)).solve().status == dslc.Status.INFEASIBLE


@pytest.mark.parametrize(
    ("kind", "width", "limits"),
    [("L", -2, [8, 10]), ("G", -2, [10, 12]), ("E", 2, [10, 12]), ("E", -2, [8, 10])],
)
def test_a_range_gives_the_other_limit(write, kind, width, limits):
    listing = read_listing(write(*mps(rows=f" N obj\n {kind} c\n", tail=f"RANGES\n r c {width}\n")))
    assert [side[1] for side in listing.row_limits] == limits


@pytest.mark.parametrize(
    "file",
    [
        bounds("UP b x 1e30", columns=" x obj 1e21 c 1e-14\n"),
        lp("1e21 x", " 1e-14 x <= 1\n", "Bounds\n x < 1e20\n"),
    ],
)
def test_a_huge_limit_is_none_but_a_coefficient_is_kept(write, file):
    listing = read_listing(write(*file))
    assert listing.A.matrix((2, 1)).data.tolist() == [1e21, 1e-14] and listing.bounds()[1] == INF


# A file, the start of the line at fault, and a part of the message.
MISTAKES = [
    (mps("OBJSENSE\n BIGGEST\n"), " BIGGEST", "MIN or MAX"),
    (mps("OBJNAME c\n"), "OBJNAME", "not a row of type N"),
    (mps("*SENSE:Maximize\n"), "*SENSE", "only a comment"),
    (mps(rows=" N obj\n L c\n G c\n"), " G c", "two rows"),
    (mps(rows=" N obj\n X c\n"), " X c", "type of row"),
    (mps(columns=" x obj -1 c 1\n x c 2\n"), " x c 2", "two entries"),
    (mps(columns=" x obj -1\n y c 1\n x c 2\n"), " x c 2", "listed before"),
    (mps(columns=" x obj -1 c\n"), " x obj", "pairs"),
    *((mps(columns=f" x obj {word}\n"), " x obj", "not a number") for word in ("1,5", "nan", "1_0")),
    (mps(columns=" x obj 1e999\n"), " x obj", "infinite"),
    (mps(rhs=" r c 10\n r c 3\n"), " r c 3", "two values"),
    (mps(rhs=" r c 10\n s obj 3\n"), " s obj", "give both one name"),
    (mps(rhs=" r c -1e30\n"), " r c", "no number can meet"),
    (bounds("UP b x -2"), " UP", "negative upper bound"),
    (bounds("UP b x 4", "FR b x"), " FR", "tighter upper bound"),
    (bounds("UP b z 4"), " UP", "`z` is not listed"),
    (bounds("UP b x"), " UP", "needs a number"),
    (bounds("SC b x 4"), " SC", "semi-continuous"),
    (mps(tail="SOS\n S1 SOS s 1\n"), " S1", "special ordered"),
    (mps(tail="INDICATORS\n IF c x 1\n"), " IF", "indicator"),
    (mps(tail="QSECTION c\n x x 1\n"), "QSECTION", "quadratic constraints"),
    (mps(tail="QCMATRIX c\n x x 1\n"), " x x", "quadratic constraints"),
    (mps(tail="MODELCUTS\n"), "MODELCUTS", "not a known section"),
    (mps(tail="ENDATA\nCOLUMNS \n y c 1\n"), "COLUMNS ", "second COLUMNS"),
    (mps(columns=TWO, tail="QUADOBJ\n x y 1\n y x 1\n"), " y x", "one triangle"),
    (mps(columns=TWO, tail="QMATRIX\n x y 1\n"), " x y", "not symmetric"),
    (("m.mps", FIXED.replace("7.", "7x")), " UP", "`7x` is not a number"),
    (("m.lp", "max: 3x + 2y;\n"), "max", "CPLEX's LP format"),
    (lp("2 (x + y)"), " obj", "found `(`"),
    (lp("x/2"), " obj", "cannot be divided"),
    (lp("x^2"), " obj", "inside [ ]"),
    (lp("[ x^3 ]"), " obj", "a square or a product"),
    (lp("x + inf"), " obj", "infinite"),
    (lp(rows=" c: x >= y\n"), " c", "variables go on the left"),
    (lp(rows=" c: x >= 2 y\n x <= 4\n"), " c", "one number"),
    (lp(rows=" c: x y >= 2\n"), " c", "found `y`"),
    (lp(rows=" c: 1 <= x >= 2\n"), " c", "two relations"),
    (lp(rows=" c: [ x^2 ] <= 2\n"), " c", "quadratic constraints"),
    (lp(rows=" c: b = 1 -> x >= 2\n"), " c", "indicator"),
    (lp(tail="Maximize\n x\n"), "Maximize", "one objective"),
    (lp(tail="Bounds\n x <= 2\n x <= 3\n y free\n"), " x <= 3", "tighter upper bound"),
    (lp(tail="General\n x\nBinarys\n y\n"), "Binarys", "neither a known section"),
    (lp("x + bin", tail="General\n x\nbin\n y\n"), "bin", "both a variable and a heading"),
    (lp(tail="Semi-Continuous\n x\n"), " x", "semi-continuous"),
    (lp(tail="SOS\n s: S1 :: x:1\n"), " s:", "special ordered"),
    (lp(tail="End\n x <= 4\n"), " x <= 4", "nothing after `End`"),
]


@pytest.mark.parametrize(("file", "line", "cause"), MISTAKES, ids=[cause for _, _, cause in MISTAKES])
def test_a_refusal_names_the_line_and_the_cause(write, file, line, cause):
    with pytest.raises(dslc.ModelError, match=re.escape(cause)) as caught:
        read_listing(write(*file))
    number = next(k for k, text in enumerate(file[1].split("\n"), 1) if text.startswith(line))
    assert f"{file[0]}:{number}:" in str(caught.value)


def test_a_damaged_file_gives_no_foreign_error_and_one_cut_short_is_refused(write):
    chance = random.Random(0)
    for (name, text), _ in OPTIMA.values():
        words = re.findall(r"\S+|\s+", text)
        for at in range(len(words)):
            damaged = [*words[:at], chance.choice([*words, "", "[", "$", "inf"]), *words[at + 1 :]]
            try:
                read_listing(write(name, "".join(damaged)))
            except dslc.ModelError as error:
                assert name in str(error)
        with pytest.raises(dslc.ModelError, match="ends without"):
            read_listing(write(name, text[: re.search("ENDATA|End", text).start()]))


@pytest.mark.parametrize("suffix", ["mps", "lp"])
@pytest.mark.parametrize("seed", range(4))
def test_what_highs_writes_is_read_back(tmp_path, suffix, seed):
    rng, (m, n), highs = np.random.default_rng(seed), (6, 40), highspy.Highs()
    highs.silent()
    A, cost = sp.random_array((m, n), density=0.4, rng=rng).toarray().round(4), rng.normal(size=n).round(4)
    box = rng.choice([(0, INF), (-INF, INF), (-INF, -1), (-3, 7), (2, 2), (0, 1)], n)
    limits, integer = rng.choice([(-INF, 2), (-1, INF), (3, 3)], m), rng.random(n) < 0.3
    for j in range(n):
        highs.addVariable(*box[j], cost[j], highspy.HighsVarType(int(integer[j])), f"x{j}")
    for row, (lower, upper) in zip(A, limits):
        highs.addRow(lower, upper, np.count_nonzero(row), np.flatnonzero(row), row[row != 0])
    highs.changeObjectiveOffset(-2.5)
    highs.writeModel(str(tmp_path / f"m.{suffix}"))

    listing = read_listing(tmp_path / f"m.{suffix}")
    order = [listing.columns[f"x{j}"] for j in range(n)]
    assert listing.offset == -2.5
    assert (listing.A.matrix((m + 1, n)).toarray()[:, order] == np.vstack([cost, A])).all()
    assert (np.transpose(listing.bounds())[order] == box).all()
    assert (np.transpose(listing.row_limits)[1:] == limits).all()
    assert (np.isin(order, list(listing.integers | listing.binaries)) == integer).all()
