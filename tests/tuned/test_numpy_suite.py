"""NumPy's own tests of matmul, from the installed package, pointed at `multiply`."""

import numpy as np
import pytest
from numpy._core.tests import test_multiarray as numpy_tests

import tuned


class TestMultiply(numpy_tests.TestMatmul):
    matmul = tuned.multiply

    @pytest.fixture(autouse=True)
    def _also_where_they_name_numpys(self, monkeypatch):
        monkeypatch.setattr(np, "matmul", tuned.multiply)


class Intercepted:
    @pytest.fixture(autouse=True)
    def _enabled(self):
        with tuned.enabled():
            yield


class TestOperator(Intercepted, numpy_tests.TestMatmulOperator):
    pass


class TestInPlaceOperator(Intercepted, numpy_tests.TestMatmulInplace):
    pass
