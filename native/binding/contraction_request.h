// What a caller of einsum or one of its relatives asked for.
#pragma once
#include "binding/request.h"

namespace tuned::binding {

// `a` and `b` are its first two operands.
struct ContractionRequest : Request {
    using Request::Request;

    PyObject* operand(int i) const { return i == 0 ? a : i == 1 ? b : operands[i * spacing]; }

    int operand_count = 2;
    PyObject* const* operands = nullptr;  // einsum's, which in the sublist form are spaced out
    int spacing = 1;
    // These are keys to the analysis's caches, so they hold tuples in place of lists.
    Ref notation;  // what names the axes: see tuned/indices.py
    Ref optimize;  // null for False
};

inline bool is_ufunc(Entry entry) {
    return entry == Entry::vecdot || entry == Entry::matvec || entry == Entry::vecmat;
}

// Its first operand.
inline bool conjugates(Entry entry) {
    return entry == Entry::vdot || entry == Entry::vecdot || entry == Entry::vecmat;
}

// Of the function that floating-point errors are reported from. Null if it reports none.
inline const char* name_in_errors(Entry entry) {
    if (is_ufunc(entry)) return name_of(entry);
    return entry != Entry::vdot && numpy.at_least_2_3 ? "dot" : nullptr;
}

// Reads a call of the function of NumPy that `request.entry` names.
void read_contraction(const Arguments& arguments, ContractionRequest& request);

}  // namespace tuned::binding
