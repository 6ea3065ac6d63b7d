// How each dtype gets to the kernels and back.
#pragma once
#include "kernels/kernels.h"

namespace tuned {

// Writes `length` contiguous kernel elements. Each gathers `filled` entries, `step` apart.
using Convert = void (*)(Index length, const char* from, Index stride, Index filled, Index step,
                         char* to);
// Updates `length` entries with contiguous sums. The factors have the type of the call's.
using Store = void (*)(Index length, const char* sums, char* to, Index stride,
                       const Update& update);

// Cuts contiguous rows into `panels` pieces of `width` bytes, at least 4. Each panel's rows follow
// one another, and the panels lie `to.next` apart.
using CutPanels = void (*)(Index rows, Index width, Index panels, const Matrix& from,
                           const Matrix& to);

struct Casts;
struct Sweeps;

// A way to compute one dtype on some kernels.
struct Route {
    const Kernels* kernels;  // null if this instruction set lacks them
    Index size;              // of the dtype
    Convert convert;         // null if the kernels read the dtype as it is
    Store store;             // null if they write it as it is
    Copy copy;               // of the dtype
    CutPanels cut_into_panels;
    const Casts* casts;    // between it and others
    const Sweeps* sweeps;  // of the same instruction set
};

// What a scan of signed integers has seen so far.
struct Widths {
    uint64_t magnitudes = 0;  // the OR of x, or of ~x where x < 0
    bool negative = false;
};
using Scan = void (*)(Index length, const char* from, Index stride, Widths& widths);

// The routes for integers of one size, whether signed or not.
struct IntegerRoutes {
    Route whole;       // takes any entries
    Route doubles;     // sums below 2^53
    Route pairs;       // entries of 16 bits, with sums modulo 2^32
    Route vnni_pairs;  // the same, in one instruction
    Route vnni_quads;  // entries of 8 bits, unsigned in a and signed in b
    Scan scan;
};

// All that is compiled for one instruction set.
struct Routes {
    Route float16, float32, float64, complex64, complex128;
    Route bits, bools;
    IntegerRoutes integers[4];  // of 1, 2, 4 and 8 bytes
};

}  // namespace tuned
