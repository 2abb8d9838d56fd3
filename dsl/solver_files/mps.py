"""Read an MPS file, in free or fixed format. Whatever has no one agreed meaning is refused."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable
from functools import partial

from dslc.dsl.solver_files.listing import (
    ABSENT,
    AT_LEAST,
    AT_MOST,
    BOTH,
    LOWER,
    UPPER,
    Listing,
    Malformed,
    number,
    unsupported,
)
from dslc.mistakes import Source, SourceError, Span, shorten

ROW_SIDES = {"N": (), "G": AT_LEAST, "L": AT_MOST, "E": BOTH}
BOUND_SIDES = {
    **dict.fromkeys(("LO", "LI", "MI"), AT_LEAST),
    **dict.fromkeys(("UP", "UI", "PL"), AT_MOST),
    **dict.fromkeys(("FX", "FR", "BV"), BOTH),
}
VALUELESS_BOUNDS = ("FR", "MI", "PL", "BV")
UNSUPPORTED = {
    **dict.fromkeys(("SOS", "SETS"), "special ordered sets"),
    **dict.fromkeys(("QCMATRIX", "CSECTION"), "quadratic constraints and cones"),
    **dict.fromkeys(("GENCONS", "PWLOBJ", "PWLNAM", "PWLCON"), "general and piecewise-linear constraints"),
    "INDICATORS": "indicator constraints",
}
# The headings that may have more on their line.
WITH_ARGUMENT = ("OBJSENSE", "OBJNAME", "QSECTION", "QCMATRIX")
# The six fields of the fixed format, in which a name may hold spaces. Columns 73 to 80 are ignored.
FIXED_FIELDS = re.compile(r" (..) (.{8})  (.{8})  (.{14}) (.{8})  (.{22}) .{8}")
CARD = 80


def read_mps(source: Source) -> Listing:
    """If the file is in neither format, report the error of the attempt that read further."""
    failures = []
    for split in (str.split, _fixed_fields):
        reader = _Reader(split)
        try:
            return reader.read(source.text)
        except SourceError as error:
            error.span = Span(source, *reader.place)
            failures.append((reader.reached, error))
    raise max(failures, key=lambda failure: failure[0])[1]


def _fixed_fields(line: str) -> list[str]:
    card = FIXED_FIELDS.fullmatch(line.rstrip().ljust(CARD))
    return [field.strip() for field in card.groups() if field.strip()] if card else line.split()


class _Reader:
    """The method that `self._sections` names for a section takes the words of each of its lines."""

    def __init__(self, split: Callable[[str], list[str]]) -> None:
        self.place = (0, 0)  # where the line that is being judged starts and ends
        self.reached = 0
        self._split = split
        self._listing = Listing()
        self._sections: dict[str, Callable[[list[str]], None]] = {
            "NAME": self._stray,
            "OBJSENSE": self._sense,
            "OBJNAME": self._objective_name,
            **dict.fromkeys(("ROWS", "LAZYCONS"), self._row),
            "COLUMNS": self._column,
            "RHS": self._right_side,
            "RANGES": self._range,
            "BOUNDS": self._bound,
            **dict.fromkeys(("QUADOBJ", "QSECTION", "QMATRIX"), self._hessian_entry),
            **dict.fromkeys(UNSUPPORTED, self._unsupported),
            "ENDATA": lambda words: None,  # notes may follow, and so may further sections
        }
        self._section = ""
        self._seen: set[str] = set()
        self._maximise: bool | None = None
        self._objective: str | None = None
        self._rows: dict[str, int] = {}
        self._kinds: list[str] = []
        self._column_name = ""
        self._marked = False  # between the markers of integer columns
        self._marked_columns: set[int] = set()
        self._filled: set[int] = set()  # the rows in which the current column has an entry
        self._vectors: dict[str, dict[str, set[object]]] = {}  # by section and name, what each one sets
        self._right_sides: dict[int, float] = {}
        self._ranges: dict[int, float] = {}
        self._hessian: dict[tuple[int, int], float] = {}
        # What can be judged or done only once the whole file is read, with the place of its line.
        self._deferred: list[tuple[tuple[int, int], Callable[[], None]]] = []

    def read(self, text: str) -> Listing:
        for line in re.finditer(r".+", text):
            self.place = line.span()
            self._line(line[0])
            self.reached = line.end()
        if self._section != "ENDATA":
            raise Malformed("it ends without ENDATA", "the file may be cut short")
        for place, step in self._deferred:
            self.place = place
            step()
        return self._finish()

    def _defer(self, step: Callable[[], None]) -> None:
        self._deferred.append((self.place, step))

    def _line(self, line: str) -> None:
        if line[0] == "*":
            if line.upper().startswith("*SENSE:MAX"):
                self._defer(self._check_commented_sense)
            return
        words = self._split(line)
        if "$" in line:
            words = self._without_comment(words)
        if words and words[0].upper() in self._sections and self._is_heading(words):
            self._heading(words[0].upper(), words[1:])
        elif words:
            self._sections.get(self._section, self._stray)(words)

    def _without_comment(self, words: list[str]) -> list[str]:
        """From the third word on, a dollar sign starts a comment, unless it starts a known name."""
        for position, word in enumerate(words[2:], 2):
            if word[0] == "$" and word not in self._rows and word not in self._listing.columns:
                return words[:position]
        return words

    def _is_heading(self, words: list[str]) -> bool:
        """A row or column may be called like a section, so the length of the line decides."""
        keyword = words[0].upper()
        if keyword == "NAME":
            return self._section in ("", "OBJSENSE", "ENDATA")
        if keyword == "CSECTION" and len(words) == 4:
            return True
        return len(words) == 1 or (len(words) == 2 and keyword in WITH_ARGUMENT)

    def _heading(self, keyword: str, arguments: list[str]) -> None:
        if keyword in self._seen and keyword not in ("NAME", "ENDATA"):
            raise Malformed(f"it has a second {keyword} section")
        self._section = keyword
        self._seen.add(keyword)
        if keyword in ("OBJSENSE", "OBJNAME") and arguments:
            self._sections[keyword](arguments)
        elif keyword == "QSECTION" and arguments:
            self._defer(lambda: self._check_is_objective(arguments[0]))

    # The sections

    def _stray(self, words: list[str]) -> None:
        raise Malformed(f"`{shorten(words[0])}` is not a known section")

    def _unsupported(self, words: list[str]) -> None:
        raise unsupported(UNSUPPORTED[self._section])

    def _expect(self, words: list[str], lengths: tuple[int, ...], layout: str) -> None:
        if len(words) not in lengths:
            if len(words) == 1:
                self._stray(words)
            raise Malformed(f"a line of {self._section} holds {layout}")

    def _sense(self, words: list[str]) -> None:
        sense = re.fullmatch(r"(MIN|MAX)(IMI[SZ]E|IMUM)?", " ".join(words).upper())
        if not sense or self._maximise is not None:
            raise Malformed("OBJSENSE takes one word, MIN or MAX")
        self._maximise = sense[1] == "MAX"

    def _objective_name(self, words: list[str]) -> None:
        if len(words) != 1 or self._objective is not None:
            raise Malformed("OBJNAME takes the name of one row")
        self._objective = words[0]
        # It comes first, since other deferred steps ask which row is the objective.
        self._deferred.insert(0, (self.place, lambda: self._check_is_free(words[0])))

    def _row(self, words: list[str]) -> None:
        self._expect(words, (2,), "a type and a name")
        kind, name = words[0].upper(), words[1]
        if kind not in ROW_SIDES:
            raise Malformed(f"`{shorten(words[0])}` is not a type of row", "use N, L, G or E")
        if name in self._rows:
            raise Malformed(f"there are two rows called `{name}`")
        self._rows[name] = row = self._listing.add_row(name)
        self._kinds.append(kind)
        self._listing.limit_row(row, ROW_SIDES[kind], 0.0)

    def _column(self, words: list[str]) -> None:
        self._expect(words, (3, 5), "a column, and one or two pairs of a row and a number")
        name, listing = words[0], self._listing
        if words[1].upper() == "'MARKER'":
            self._marker(words[2].upper())
            return
        if name != self._column_name:
            if name in listing.columns:
                raise Malformed(f"the column `{name}` was listed before", "keep its lines together")
            self._column_name = name
            self._filled.clear()
            listing.columns[name] = len(listing.columns)
            if self._marked:
                listing.integers.add(listing.columns[name])
                self._marked_columns.add(listing.columns[name])
        for at in (1, 3) if len(words) == 5 else (1,):
            row = _find(self._rows, words[at], "ROWS")
            if row in self._filled:
                raise Malformed(f"the column `{name}` has two entries in the row `{words[at]}`")
            self._filled.add(row)
            listing.A.add(row, listing.columns[name], number(words[at + 1]))

    def _marker(self, marker: str) -> None:
        if marker == "'SOSORG'":
            raise unsupported(UNSUPPORTED["SOS"])
        if marker not in ("'INTORG'", "'INTEND'"):
            raise Malformed(f"{shorten(marker)} is not a known marker", "use 'INTORG' or 'INTEND'")
        self._marked = marker == "'INTORG'"

    def _is_in_first_vector(self, name: str, targets: Iterable[object]) -> bool:
        """RHS, RANGES and BOUNDS may each hold several named vectors. The model takes the first."""
        vectors = self._vectors.setdefault(self._section, {})
        first = next(iter(vectors), name)
        if name != first and name not in vectors:
            self._defer(partial(_check_is_alternative, vectors, name, first))
        vectors.setdefault(name, set()).update(targets)
        return name == first

    def _pairs(self, words: list[str], values: dict[int, float]) -> list[int]:
        """Store a line of RHS or RANGES, whose vector need not be named, and return the rows stored."""
        self._expect(words, (2, 3, 4, 5), "a name, and one or two pairs of a row and a number")
        named = len(words) % 2
        rows = [_find(self._rows, name, "ROWS") for name in words[named::2]]
        if named and not self._is_in_first_vector(words[0], rows):
            return []
        for row, word in zip(rows, words[named + 1 :: 2]):
            value = number(word, finite=False)
            if values.setdefault(row, value) != value:
                raise Malformed(f"the row `{self._listing.rows[row]}` has two values in {self._section}")
        return rows

    def _right_side(self, words: list[str]) -> None:
        for row in self._pairs(words, self._right_sides):
            self._listing.limit_row(row, ROW_SIDES[self._kinds[row]], self._right_sides[row])
            if self._kinds[row] == "N" and math.isinf(self._right_sides[row]):
                raise Malformed("the constant of an objective cannot be infinite")

    def _range(self, words: list[str]) -> None:
        rows = self._pairs(words, self._ranges)
        self._defer(lambda: self._apply_ranges(rows))

    def _bound(self, words: list[str]) -> None:
        kind, listing = words[0].upper(), self._listing
        if kind in ("SC", "SI"):
            raise unsupported("semi-continuous variables")
        self._expect(words, (2, 3, 4), "a type, a name, a column and a number")
        if kind not in BOUND_SIDES:
            raise Malformed(f"`{shorten(words[0])}` is not a type of bound")
        named = self._names_its_vector(words, kind)
        name, *value = words[1 + named :]
        column = _find(listing.columns, name, "COLUMNS")
        sides = BOUND_SIDES[kind]
        if named and not self._is_in_first_vector(words[1], [(column, side) for side in sides]):
            return
        if kind == "BV":
            listing.binaries.add(column)
        elif kind in VALUELESS_BOUNDS:
            for side in sides:
                listing.bound(name, (side,), ABSENT[side])
        elif value:
            listing.bound(name, sides, number(value[0], finite=False))
        else:
            raise Malformed(f"a bound of type {kind} needs a number")
        if kind in ("LI", "UI"):
            listing.integers.add(column)
        if listing.stated_bounds[UPPER].get(column, 0) < 0:
            self._defer(lambda: self._check_has_lower_bound(name))

    def _names_its_vector(self, words: list[str], kind: str) -> bool:
        """A line of three words lacks either the vector's name or the number."""
        if len(words) != 3:
            return len(words) == 4
        column_first, column_last = (word in self._listing.columns for word in words[1:])
        if kind in VALUELESS_BOUNDS:
            return column_last or not column_first
        return column_last and not column_first

    def _hessian_entry(self, words: list[str]) -> None:
        """The objective holds x'Qx/2. QMATRIX lists all of Q, and the other sections one triangle."""
        self._expect(words, (3, 5), "a column, and one or two pairs of a column and a number")
        for name, word in zip(words[1::2], words[2::2]):
            i, j = (_find(self._listing.columns, each, "COLUMNS") for each in (words[0], name))
            value, whole = number(word), self._section == "QMATRIX"
            for place in {(i, j)} if whole else {(i, j), (j, i)}:
                if place in self._hessian:
                    raise Malformed(
                        f"the Hessian has two entries for `{words[0]}` and `{name}`",
                        "QUADOBJ lists one triangle, and QMATRIX both",
                    )
                self._hessian[place] = value
            if whole and i != j:
                self._defer(partial(self._check_mirrored, i, j))

    # Once the file is read

    def _objective_row(self) -> int:
        """The row that OBJNAME names, or else the first of type N. The others of that type limit nothing."""
        if self._objective is not None:
            return self._rows[self._objective]
        return self._kinds.index("N") if "N" in self._kinds else self._listing.add_row("")

    def _check_is_free(self, name: str) -> None:
        if self._kinds[_find(self._rows, name, "ROWS")] != "N":
            raise Malformed(f"the objective `{name}` is not a row of type N")

    def _check_is_objective(self, name: str) -> None:
        if _find(self._rows, name, "ROWS") != self._objective_row():
            raise unsupported(UNSUPPORTED["QCMATRIX"])

    def _check_commented_sense(self) -> None:
        if self._maximise is None:
            raise SourceError(
                "only a comment says to maximise, and solvers skip comments",
                "put `OBJSENSE MAX` in its place",
            )

    def _check_has_lower_bound(self, name: str) -> None:
        if self._listing.columns[name] not in self._listing.stated_bounds[LOWER]:
            raise SourceError(
                f"`{name}` has a negative upper bound and no lower one, which some solvers take as 0",
                "add a bound of type MI or LO",
            )

    def _check_mirrored(self, i: int, j: int) -> None:
        if self._hessian[i, j] != self._hessian.get((j, i), 0.0):
            raise Malformed("QMATRIX is not symmetric", "list both triangles, or one under QUADOBJ")

    def _apply_ranges(self, rows: list[int]) -> None:
        """A range gives a row its other limit. For an equality, its sign says which that is."""
        for row in rows:
            kind, right, width = self._kinds[row], self._right_sides.get(row, 0.0), self._ranges[row]
            if kind == "G" or (kind == "E" and width > 0):
                self._listing.limit_row(row, AT_MOST, right + abs(width))
            elif kind != "N":
                self._listing.limit_row(row, AT_LEAST, right - abs(width))

    def _finish(self) -> Listing:
        listing = self._listing
        listing.maximise = bool(self._maximise)
        listing.objective = self._objective_row()
        listing.offset = 0.0 - self._right_sides.get(listing.objective, 0.0)
        # A column between integer markers is binary unless it has a bound.
        listing.binaries |= self._marked_columns.difference(*listing.stated_bounds)
        for (i, j), value in self._hessian.items():
            listing.quadratic.add(i, j, value / 2)
        return listing


def _check_is_alternative(vectors: dict[str, set[object]], name: str, first: str) -> None:
    """Refuse a later vector that shares no entry with the first: it may be meant to continue it."""
    if vectors[name].isdisjoint(vectors[first]):
        raise SourceError(
            f"some solvers join the vector `{name}` to `{first}`, and others skip it", "give both one name"
        )


def _find(positions: dict[str, int], name: str, section: str) -> int:
    if name not in positions:
        raise Malformed(f"`{shorten(name)}` is not listed in {section}")
    return positions[name]
