"""Writes tables for spreadsheets."""

import pandas as pd

from tuner.files import StrPath, write_atomically
from tuner.text import for_spreadsheet


def write_csv(path: StrPath, table: pd.DataFrame) -> None:
    """Write a table in which no text can act as a formula."""
    safe = table.copy()
    for column in table.select_dtypes(exclude=["number", "bool", "datetimetz"]):
        escaped = {text: for_spreadsheet(str(text)) for text in table[column].dropna().unique()}
        safe[column] = table[column].map(escaped)
    write_atomically(path, safe.to_csv(index=False, lineterminator="\r\n"))
