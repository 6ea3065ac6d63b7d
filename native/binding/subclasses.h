// Operands that are not plain arrays. They are NumPy's, except in reproducible mode, where any that
// NumPy would merely convert and wrap are computed by the engine and wrapped as NumPy does.
#pragma once
#include "binding/request.h"

namespace tuned::binding {

// Whether the operand's class takes over the call, through __array_ufunc__ or __array_function__.
bool overrides(Entry entry, PyObject* operand);

// Gives the plain array that holds a result the class that NumPy would return.
PyObject* wrap_result(const Request& request, Ref result);

}  // namespace tuned::binding
