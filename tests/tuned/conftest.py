"""Lets NumPy's own tests be collected here."""

import re
from pathlib import Path

import numpy as np


def pytest_configure(config):
    """Declare the marks that NumPy's tests carry, which differ between its releases."""
    source = Path(np.__file__).parent / "_core" / "tests" / "test_multiarray.py"
    for mark in set(re.findall(r"pytest\.mark\.(\w+)", source.read_text("utf-8"))):
        config.addinivalue_line("markers", mark)
