"""Keeps users' names from acting as formulas in a spreadsheet or as commands in a terminal."""

import re

# Where a spreadsheet may start a cell, depending on the separator that its locale expects.
_CELL_START = r"(^|[;\t\r\n])"
_FORMULA_START = r"(?='* *[=+\-@])"


def for_spreadsheet(text: str) -> str:
    """Put an apostrophe before whatever a spreadsheet would take for a formula."""
    return re.sub(_CELL_START + _FORMULA_START, r"\1'", text)


def from_spreadsheet(text: str) -> str:
    """Undo `for_spreadsheet`."""
    return re.sub(_CELL_START + "'" + _FORMULA_START, r"\1", text)


def printable(text: str) -> str:
    """Spell out control characters, so that the text is one harmless line."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
