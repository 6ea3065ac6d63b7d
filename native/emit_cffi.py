"""Writes the C source of the cffi module: `emit_cffi.py tuned.h output.c`."""

import re
import sys
from pathlib import Path

from cffi import FFI


def declarations(header: str) -> str:
    """Drops what cffi cannot parse: the C++ guards, then the other preprocessor lines."""
    plain = re.sub(r"#ifdef __cplusplus.*?#endif", "", header, flags=re.DOTALL)
    return re.sub(r"^#.*", "", plain, flags=re.MULTILINE)


if __name__ == "__main__":
    header, output = map(Path, sys.argv[1:])
    ffi = FFI()
    ffi.cdef(declarations(header.read_text(encoding="utf-8")))
    ffi.set_source("_tuned_engine", f'#include "{header.name}"')
    ffi.emit_c_code(str(output))
