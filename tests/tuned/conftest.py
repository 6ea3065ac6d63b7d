"""What the tests of products share."""

import re
from pathlib import Path

import numpy as np
import pytest

from _tuned_engine import lib
from tuned.problem import ISAS


def pytest_configure(config):
    """Declare the marks that NumPy's tests carry, which differ between its releases."""
    source = Path(np.__file__).parent / "_core" / "tests" / "test_multiarray.py"
    for mark in set(re.findall(r"pytest\.mark\.(\w+)", source.read_text("utf-8"))):
        config.addinivalue_line("markers", mark)


USUAL_ISA = lib.tuned_this_host().isa
USABLE_ISAS = [name for number, name in enumerate(ISAS) if lib.tuned_use_isa(number)]
lib.tuned_use_isa(USUAL_ISA)


@pytest.fixture(params=USABLE_ISAS)
def isa(request):
    """Runs a test on each instruction set that this host and build have."""
    lib.tuned_use_isa(ISAS.index(request.param))
    yield request.param
    lib.tuned_use_isa(USUAL_ISA)
