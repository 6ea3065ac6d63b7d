// The binding's entry point.
#pragma once
#include <Python.h>

// Imports NumPy and adds the C callables to the module. Returns 0, or -1 with an exception set.
extern "C" int tuned_add_callables(PyObject* module);
