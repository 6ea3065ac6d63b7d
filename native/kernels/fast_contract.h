// What the kernels give to the algorithms that do fewer multiplications. Strides are in bytes.
#pragma once
#include "kernels/kernels.h"

namespace tuned {

// One whole tile, over an even number of steps; each even step is paired with the next.
// A's rows and B's panel are contiguous. One more step in each holds the sums of their pairs.
struct PairedRun {
    struct Target {
        char* c;
        const void* factor;
    };
    const char *a, *b;
    Index a_row, c_row;
    Index depth;
    Index b_ahead;          // steps by which paired rows prefetch B
    const char* a_after;    // worth prefetching, for 2 * depth elements
    const Target* targets;  // each gains factor times the tile
    int target_count;
};

struct PairedKernel {
    int rows, vectors;
    int paired_rows;
    void (*multiply)(const PairedRun&);
};

constexpr int most_line_terms = 8;

struct LineTerm {
    const char* line;
    const void* factor;
};

// Sums a line's magnitudes, and adds each to its own in `sums_across`. The squares of its entries
// times `scale` are added to `squares_across`, or summed if that is null.
struct SurveyRun {
    Index length;
    const char* line;
    const char* after;  // worth prefetching, for `length` elements
    const void* scale;
    char *sums_across, *squares_across;
};

struct Magnitudes {
    double sum, squares;
};

// All lines are contiguous.
struct FastKernels {
    PairedKernel tiles[3];  // by their share of paired rows, from none up
    int tile_count;
    // to = the sum of the terms, of which one may be `to`. Prefetches `ahead` of each.
    void (*sum_lines)(Index length, const LineTerm* terms, int count, Index ahead, char* to);
    // These fill in the extra step of a row, and of a panel.
    void (*sum_row_pairs)(Index depth, char* row);
    void (*sum_column_pairs)(Index depth, Index columns, char* panel);
    // These two only for floating point.
    Magnitudes (*survey_line)(const SurveyRun&);
    void (*scale_line)(Index length, const char* line, const void* factor, const char* factors,
                       char* to);
};

}  // namespace tuned
