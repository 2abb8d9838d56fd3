"""Encodings, workbooks and Parquet files give what the same table gives as UTF-8 CSV."""

from dataclasses import replace

import pandas as pd
import pytest

from dslc import ModelError
from dslc.data.sets import read_set
from dslc.data.values import read_values
from tests.api.data.targets import BY_BOTH, BY_FOOD, BY_POSITION, LABELS, ONE, TWO

TABLE = pd.DataFrame({"food": LABELS, "cost": ONE})[::-1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("label", ["Crème", "½", "€3", "Zoë", "°C"])
def test_encodings(file, encoding, label):
    assert read_set(file(f"a,b\r\n{label},3\r\n".encode(encoding)), "S", ()).labels == (label,)


@pytest.fixture
def workbook(tmp_path):
    def write(**sheets):
        with pd.ExcelWriter(path := tmp_path / "book.xlsx") as writer:
            for name, table in sheets.items():
                table.to_excel(writer, sheet_name=name, index=False, startrow=2, startcol=1)
        return path

    return write


def test_a_workbook_gives_the_sheet_that_has_the_declaration(workbook):
    notes, weights = (
        pd.DataFrame({"About": ["Made in May"]}),
        TABLE.rename(columns={"cost": "kg"}).assign(kg=9),
    )
    assert read_values(workbook(Notes=notes, Weights=weights, Shop=TABLE), BY_FOOD).tolist() == ONE
    path = workbook(May=TABLE.assign(cost=0), June=TABLE)
    assert read_values(f"{path}:June", BY_FOOD).tolist() == ONE
    with pytest.raises(ModelError, match="any of the sheets May, June"):
        read_values(path, BY_FOOD)
    with pytest.raises(ModelError, match="did you mean `June`"):
        read_values(f"{path}:Jun", BY_FOOD)


def test_an_error_in_a_workbook_names_its_row(workbook):
    with pytest.raises(ModelError, match=r"row 5 of .* not a number"):
        read_values(workbook(Shop=TABLE.assign(cost=[1, "#DIV/0!", 3])), BY_FOOD)


def test_dates_keep_their_meaning_in_typed_files(workbook, tmp_path):
    table = pd.DataFrame({"when": pd.date_range("2030-01-31", periods=6, freq="8h"), "cost": TWO[0] + TWO[1]})
    table[::-1].to_parquet(parquet := tmp_path / "table.parquet")
    for path in (parquet, workbook(Prices=table[::-1])):
        assert read_values(path, BY_POSITION).tolist() == TWO
    assert read_set(workbook(Days=table[::3]), "S", ()).labels == ("2030-01-31", "2030-02-01")


def test_an_error_in_a_cell_is_not_filled_as_an_empty_cell_is(workbook):
    target = replace(BY_BOTH, fill=0.0)
    grid = pd.DataFrame({"shop": ["north", "south"], "bread": [1, None], "milk": [2, 4]})
    assert read_values(workbook(Costs=grid), target).tolist() == [[1, 2, 0], [0, 4, 0]]
    with pytest.raises(ModelError, match="#ERROR!"):
        read_values(workbook(Costs=grid.assign(bread=[1, "#DIV/0!"])), target)
