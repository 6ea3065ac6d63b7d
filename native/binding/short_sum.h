// NumPy multiplies two short vectors in less time than a Contraction takes to start.
#pragma once
#include "binding/request.h"

namespace tuned::binding {

// What a Contraction would make of inner, vdot or vecdot, or null with an exception. There is
// none unless the operands are plain arrays of one dtype, and the result is a scalar.
std::optional<PyObject*> short_sum(Entry entry, tuned_mode mode, PyObject* a, PyObject* b);

}  // namespace tuned::binding
