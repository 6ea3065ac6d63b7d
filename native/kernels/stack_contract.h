// The contract of the kernels for stacks of small matrices. But for RowDotKernels, each chain
// starts from zero and takes its steps in order, so they all give the same bits. No lane is ever
// idle.
#pragma once
#include "kernels/kernels.h"

namespace tuned {

// c = a times b, for `count` matrices. Nothing is touched but their elements.
struct StackRun {
    Index count, m, n, k;
    Index chain;  // the most steps in one; only the kernels that hold c can take a longer k
    Matrix a, b, c;
    Index a_ahead, b_ahead, c_ahead;  // from each element in use to one that is worth prefetching
};

using StackKernel = void (*)(const StackRun&);

constexpr int most_held_steps = 8, most_held_rows = 16;

// For one width of the rows of b and c, which are contiguous.
struct HeldKernels {
    int columns;                             // the most; the narrower kernels take fewer
    int vectors, pieces;                     // of a row: its registers, and its loads or stores
    int steps, rows;                         // how many there are of each kind
    StackKernel holding_b[most_held_steps];  // by k - 1
    StackKernel holding_c[most_held_rows];   // by rows - 1, of which m must be a multiple
};

// These hold c too, but its columns are contiguous. m and n are at least `rows`.
struct TurningKernels {
    int rows, vectors;        // of the widest tile; none if 0
    StackKernel multiply[4];  // by n's vectors - 1
    StackKernel narrow;       // for an n of less than a vector
};

// For an n of 1, with a's rows, b's columns and c contiguous, and a k of at least `lanes`.
struct RowDotKernels {
    int lanes;
    int group;                     // rows at a time; if there are fewer, each takes as long
    StackKernel by_vector, pairs;  // with `pairs`, b has a column for each row of a
};

// How the elements of a stack lie. But for `shared`, there are no gaps within a plane or a stack.
enum class Lie {
    rows,
    columns,
    shared,  // one matrix, with any strides, serves the whole stack
    planes   // each entry is next to the same entry of the next matrix
};

// Has its sizes and layouts built in, and shuffles several matrices into each vector.
struct DenseKernel {
    int m, n, k;  // an n or k of 0 stands for any
    Lie a, b, c;
    int group;     // `count` must be a multiple of this
    int shuffles;  // for a group
    StackKernel multiply;
};

// All for one type of element.
struct StackKernels {
    HeldKernels held[12];  // narrowest first
    int held_count;
    TurningKernels turning;
    RowDotKernels dots[3];  // narrowest first
    int dot_count;
    DenseKernel dense[28];
    int dense_count;
    // Copies without reading `to` into the caches. Other threads see it only after end_streams().
    void (*stream)(Index bytes, const char* from, char* to);
    void (*end_streams)();
};

}  // namespace tuned
