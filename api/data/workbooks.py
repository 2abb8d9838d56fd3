"""Excel workbooks, and which of their sheets holds a declaration."""

from __future__ import annotations

import math
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dslc import limits
from dslc.data.headings import alike
from dslc.data.margins import without_margins
from dslc.data.reading import check_bytes
from dslc.data.sheet import SAMPLE, Sheet, are_values
from dslc.mistakes import SourceError, did_you_mean


@dataclass(frozen=True)
class Workbook:
    path: Path
    sheets: dict[str, Sheet]  # those that are not empty, as they were typed

    @staticmethod
    def open(path: Path) -> Workbook:
        import pandas as pd

        try:
            with zipfile.ZipFile(path) as archive:
                check_bytes(path, sum(member.file_size for member in archive.infolist()))
            # openpyxl warns of the styles and extensions that it leaves out.
            with warnings.catch_warnings(action="ignore"), pd.ExcelFile(path, engine="openpyxl") as book:
                frames = book.parse(None, header=None, dtype=object, keep_default_na=False)
        except (zipfile.BadZipFile, KeyError, ValueError, TypeError, SyntaxError):
            raise SourceError(f"{path} is damaged, or is not an XLSX workbook", "save it again") from None
        sheets = {}
        for name, frame in frames.items():
            limits.check_entries(frame.size, "cells")
            cells = np.array(np.frompyfunc(_cell, 1, 1)(frame.to_numpy(object)), object)
            if (cells != "").any():
                origin = f"{path}:{name}" if len(frames) > 1 else str(path)
                sheets[name] = Sheet(cells, np.arange(1, len(cells) + 1), origin, mark=None)
        return Workbook(path, sheets)

    def sheet(self, name: str) -> Sheet:
        if name not in self.sheets:
            remedy = did_you_mean(name, self.sheets) or f"it has {', '.join(self.sheets) or 'none'}"
            raise SourceError(f"{self.path} has no sheet called `{name}` with cells in it", remedy)
        return without_margins(self.sheets[name])

    def sheet_for(self, name: str) -> Sheet:
        """The only sheet that is called like a declaration, has a heading like it, or is a table."""
        if not self.sheets:
            raise SourceError(f"{self.path} is empty")
        tops = {title: sheet.trimmed().cells[:SAMPLE] for title, sheet in self.sheets.items()}
        tables = [title for title, top in tops.items() if are_values(top).any()]
        headed = [title for title, top in tops.items() if any(alike(cell, name) for cell in top[:5].flat)]
        for titles in ([title for title in tops if alike(title, name)], headed, tables, list(tops)):
            if len(titles) == 1:
                return self.sheet(titles[0])
            if titles:
                break
        cause = f"`{name}` could be on any of the sheets {', '.join(titles)} of {self.path}"
        raise SourceError(cause, f"name one, as in {self.path}:{titles[0]}")


def _cell(value: object) -> object:
    """A number, or else text as a CSV file has it. pandas gives NaN for any error, such as #DIV/0!."""
    if isinstance(value, float) and math.isnan(value):
        return "#ERROR!"
    if isinstance(value, int | float):
        return value
    return value.strip() if isinstance(value, str) else str(value).removesuffix(" 00:00:00")
