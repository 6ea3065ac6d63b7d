// Kernels for sums of products that reuse too little to need a tile. They run along any one index.
#pragma once
#include "kernels/kernels.h"

namespace tuned {

// `count` times: sums `depth` steps of `length` products each, where all three are above 0.
// As in a TileRun, nothing else is touched and unused lanes raise no flag.
struct SweepRun {
    const char *a, *b;
    char* c;
    Index length, a_along, b_along, c_along;
    Index depth, a_step, b_step;
    Index count, a_next, b_next, c_next;
    Index a_ahead, b_ahead, c_ahead;  // bytes by which prefetching leads, or 0
    Index width;  // of joined vectors, the sums that their elements take turns in: a power of two
    Index chain;  // only for `turned`: it updates c after so many steps
    bool keep;    // whether the sums are added to c
    bool is_in_order;  // whether sums that lie apart must take their steps in order
    bool conjugates_a, conjugates_b;
};

using SweepKernel = void (*)(const SweepRun&);

constexpr int sweep_vectors = 4;  // of sums

// From so many steps on, a row of one vector has them take turns in several sums.
constexpr Index least_steps_in_turns = 3 * sweep_vectors;
constexpr int turned_rows = 8;  // that the kernel which transposes takes at a time

// By whether b stays the same along the index.
struct SweepForms {
    SweepKernel apart[2];   // to `length` sums
    SweepKernel joined[2];  // to one sum
};

struct SweepKernels {
    SweepForms vectors;  // where the index is contiguous in each tensor that has it, and a has it
    SweepForms strided;  // one element at a time
    // Like strided.apart, where the steps are contiguous in a and b, and the sums in c. It
    // transposes them into vectors. Null but for real floating-point numbers.
    SweepKernel turned;
};

struct NarrowSweeps {
    SweepKernels bools, int8, int16;
};

struct Sweeps {
    SweepKernels int32, int64, float32, float64, complex64, complex128;
    const NarrowSweeps* narrow;
};

}  // namespace tuned
