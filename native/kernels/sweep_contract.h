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
    bool keep;    // whether the sums are added to c
    bool conjugates_a, conjugates_b;
};

using SweepKernel = void (*)(const SweepRun&);

constexpr int sweep_vectors = 4;  // of sums

// By whether b stays the same along the index.
struct SweepForms {
    SweepKernel apart[2];   // to `length` sums, each taking its steps in order
    SweepKernel joined[2];  // to one sum
};

struct SweepKernels {
    SweepForms vectors;  // where the index is contiguous in each tensor that has it, and a has it
    SweepForms strided;  // one element at a time
};

struct NarrowSweeps {
    SweepKernels bools, int8, int16;
};

struct Sweeps {
    SweepKernels int32, int64, float32, float64, complex64, complex128;
    const NarrowSweeps* narrow;
};

}  // namespace tuned
