// NumPy's casts between dtypes, as one instruction set does them.
#pragma once
#include "kernels/route.h"
#include "tuned.h"

namespace tuned {

constexpr int dtype_count = TUNED_COMPLEX128 + 1;

// Writes `length` complex numbers, `stride` apart, from contiguous real and imaginary parts.
using Weave = void (*)(Index length, const char* real, const char* imaginary, char* to,
                       Index stride);

// Updates `lines` contiguous entries with a contiguous vector times as many lines of a matrix.
struct CastingRun {
    const char *matrix, *vector;
    char* c;
    Index lines, depth;
    Index stride;  // the matrix's other one: it is contiguous one way
    Index chain;   // the most steps between two updates
    Index ahead;   // bytes by which prefetching leads each load
    Update update;
    bool spreads;  // whether a dot tile takes its lines from far apart
};
using CastingKernel = void (*)(const CastingRun&);

constexpr int most_channels = 4;

// The first two end on a whole vector, so a short run reads back to a vector before its end.
struct CastingKernels {
    CastingKernel by_dots;                       // for contiguous lines
    CastingKernel by_rows;                       // for lines that lie side by side
    CastingKernel by_pixels[most_channels + 1];  // for short lines with no gaps, by their depth
};

struct Casts {
    // By [from][to]. Null to a lower kind, and where the way leads through float32 or float64.
    Convert between[dtype_count][dtype_count];
    Convert swaps[dtype_count];  // of the byte order
    Copy copies[dtype_count];
    Weave weave64, weave128;
    CastingKernels casting[dtype_count][2];  // to float32 and to float64; null where there is none
};

}  // namespace tuned
