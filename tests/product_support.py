"""Operands, strategies and comparisons for the tests of `multiply` and `gemm`."""

import ctypes
import math
import mmap
import subprocess
import sys
import textwrap
import warnings

import numpy as np
from hypothesis import strategies as st

from tuned import Plan, multiply
from tuned.parameters import ALGORITHMS, PARAMETERS
from tuned.problem import DTYPES, MODES

FLOATS = ("float16", "float32", "float64", "complex64", "complex128")
ENGINE_ALGORITHMS = tuple(name for name in ALGORITHMS if name != "numpy")
# The engine's own choice, which unlike a host's default is never NumPy.
OWN = Plan()
PLANS = (OWN, *map(Plan, ENGINE_ALGORITHMS))


def whole(shape, dtype="float64", seed=0):
    """Entries whose products and sums are exact in any order, so that results must be equal."""
    dtype = np.dtype(dtype)
    random = np.random.default_rng([seed, *np.atleast_1d(shape).astype(int)])
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < 0.2)
    if dtype.kind in "iu":
        values = random.integers(-(2**63), 2**63 - 1, shape) >> random.choice([0, 40, 50, 57, 61])
        return np.asarray(values).astype(dtype)
    real, imaginary = random.integers(-3, 4, (2, *np.atleast_1d(shape).astype(int)))
    return np.asarray(real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)


def normal(shape, dtype="float64", seed=0):
    """Entries whose sums depend on their order."""
    random = np.random.default_rng([seed, *shape])
    values = random.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * random.standard_normal(shape)
    return values.astype(dtype)


def _copy_into(buffer, offset, array):
    order = "F" if array.flags.fnc else "C"
    moved = np.ndarray(array.shape, array.dtype, buffer, offset, order=order)
    moved[...] = array
    return moved


def at_offset(array, offset):
    """A copy that starts `offset` bytes after the start of a page."""
    return _copy_into(mmap.mmap(-1, offset + array.nbytes + 1), offset, array)


class Fenced:
    """Memory between two pages that cannot be read."""

    def __init__(self, size=1 << 16):
        self._size = size
        self._pages = mmap.mmap(-1, size + 2 * mmap.PAGESIZE)
        start = np.frombuffer(self._pages, np.uint8).ctypes.data
        protect = ctypes.CDLL(None).mprotect
        for page in (start, start + mmap.PAGESIZE + size):
            assert protect(ctypes.c_void_p(page), ctypes.c_size_t(mmap.PAGESIZE), 0) == 0

    def at_end(self, array):
        return _copy_into(self._pages, mmap.PAGESIZE + self._size - array.nbytes, array)

    def at_start(self, array):
        return _copy_into(self._pages, mmap.PAGESIZE, array)


FENCES = [Fenced(1 << 19) for _ in range(3)]


def check_between_fences(a, b, plan=OWN):
    expected = a @ b
    for place in (Fenced.at_start, Fenced.at_end):
        arrays = []
        for fence, x in zip(FENCES, (a, b, np.ones_like(expected)), strict=True):
            arrays.append(place(fence, x) if x.flags.c_contiguous else place(fence, x.mT).mT)
        assert np.array_equal(multiply(*arrays, plan=plan), expected), (a.shape, b.shape, b.strides)


def assert_same(result, expected):
    """Equal in class, dtype, shape, memory order and values."""
    assert type(result) is type(expected)
    assert result.dtype == expected.dtype
    assert result.dtype.char == expected.dtype.char
    assert result.shape == expected.shape
    if result.size:
        assert _strides(result) == _strides(expected)
    np.testing.assert_array_equal(result, expected)


def _strides(array):
    return [stride for stride, size in zip(array.strides, array.shape, strict=True) if size > 1]


def assert_same_outcome(call, numpy_call):
    """Both give the same result and warnings, or raise the same error."""
    outcomes = []
    for function in (call, numpy_call):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                outcome = function()
            except Exception as error:  # noqa: BLE001
                outcome = error
        outcomes.append((outcome, {warning.category for warning in caught}))
    (result, warned), (expected, numpy_warned) = outcomes
    assert warned == numpy_warned
    if isinstance(expected, np.ndarray | np.generic) and not isinstance(result, Exception):
        assert_same(result, expected)
    else:
        assert (type(result), str(result)) == (type(expected), str(expected))


def run_script(source, *arguments, **keywords):
    """Run Python code in a new process, which must succeed, and return what it printed."""
    command = [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=120, check=False, **keywords
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


dtypes = st.sampled_from((*DTYPES, "longlong", "ulonglong"))
modes = st.sampled_from(MODES)
sides = st.integers(0, 9) | st.integers(1, 70)


def _values_of(parameter):
    if parameter.choices:
        return st.sampled_from([name for name in parameter.choices if name != "numpy"])
    small = min(parameter.high, parameter.low + 40)
    return st.integers(parameter.low, small) | st.integers(parameter.low, parameter.high)


plans = st.fixed_dictionaries(
    {}, optional={name: _values_of(parameter) for name, parameter in PARAMETERS.items()}
).map(lambda parameters: Plan(**parameters))


@st.composite
def product_shapes(draw, sides=sides):
    """The shapes of a and b: vectors, matrices, or stacks that broadcast."""
    m, n, k = draw(sides), draw(sides), draw(sides)
    stack = draw(st.lists(st.sampled_from([2, 3, 1, 2, 3, 0]), max_size=3))

    def shape(matrix):
        if draw(st.integers(0, 5)) == 5:
            return (k,)
        own = stack[draw(st.sampled_from([0, 0, 1, 3])) :]
        return (*(draw(st.sampled_from([size, size, 1])) for size in own), *matrix)

    return shape((m, k)), shape((k, n))


@st.composite
def arrays(draw, shape, dtype, *, writable=False):
    """An array of whole numbers with its axes in any order, any steps, and any alignment."""
    dtype = np.dtype(dtype)
    values = whole(shape, dtype, draw(st.integers(0, 9)))
    if draw(st.booleans()):
        return values
    order = draw(st.permutations(range(len(shape))))
    choices = [1, 1, 1, -1, 2, -2, 3] + ([] if writable else [0])
    oddity = draw(st.sampled_from([None, None, None, "swapped", "unaligned", "padded"]))
    stride = dtype.itemsize + {"unaligned": 1, "padded": dtype.alignment}.get(oddity, 0)
    strides, first = [0] * len(shape), 0
    for axis in order:
        step = draw(st.sampled_from(choices))
        strides[axis] = step * stride
        first -= min(0, strides[axis] * max(0, shape[axis] - 1))
        stride *= max(1, shape[axis] * abs(step)) + draw(st.sampled_from([0, 0, 1]))
    dtype = dtype.newbyteorder() if oddity == "swapped" else dtype
    array = np.ndarray(shape, dtype, np.full(stride, 0x7F, np.uint8), first, strides)
    if math.prod(shape):
        array[...] = values
    return array


@st.composite
def operands(draw, shapes=None, *, mixed=False):
    """a and b, with one dtype or with two."""
    a_shape, b_shape = draw(product_shapes() if shapes is None else shapes)
    a_dtype = draw(dtypes)
    a, b = draw(arrays(a_shape, a_dtype)), draw(arrays(b_shape, draw(dtypes) if mixed else a_dtype))
    if mixed:  # wide integers would not be exact as floating-point numbers
        for array in (a, b):
            if array.dtype.kind in "iu":
                array[...] = array & 3
    return a, b
