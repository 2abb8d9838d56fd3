"""How large a model may be. Each limit is checked before the memory that it guards is taken."""

from dslc.mistakes import SourceError

MODEL_BYTES = 4 * 2**20
DATA_BYTES = 2**30  # a data, MPS or LP file, once unpacked
NESTING = 100  # levels of one expression, which keeps the recursion inside Python's stack
COMPOSITION = 30  # functions and products applied to each other's results, through `let` too
EXPONENTS = 1000  # the different exponents in one power of unknowns, and the size of each
OPERATIONS = 10_000  # functions and products inside one such result, counted as often as they are used
AXES = 16
ENTRIES = 20_000_000  # combinations of indices, entries of an array, or coefficients


def check_entries(count: float, what: str = "entries", remedy: str = "") -> None:
    if count > ENTRIES:
        amount = f"{count:,.0f}" if count < 1e18 else "more than 1e18"
        raise SourceError(f"this expands to {amount} {what}, and the limit is {ENTRIES:,}", remedy)
