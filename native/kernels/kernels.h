// The contract between the algorithms, which see only bytes, and the kernels, which are compiled
// once for each type and instruction set. All strides are in bytes.
#pragma once
#include <cstdint>

// Kernels may only call shared code that is sure to be inlined: of an out-of-line copy, the linker
// could keep the one that was compiled for an instruction set that the host lacks.
#define TUNED_INLINE inline __attribute__((always_inline))

namespace tuned {

using Index = int64_t;

constexpr Index cache_line = 64;

struct Matrix {
    char* data;
    Index row, column;
    Index next = 0;  // to the same element of the next matrix of a stack

    TUNED_INLINE Matrix at(Index i, Index j, Index item = 0) const {
        return {data + i * row + j * column + item * next, row, column, next};
    }
    TUNED_INLINE Matrix transposed() const { return {data, column, row, next}; }
};

// c = alpha * sum, plus beta * c if `keep`. A null factor is 1.
struct Update {
    const void* alpha = nullptr;
    const void* beta = nullptr;
    bool keep = false;

    // For the later blocks of k, which add to what the first one left.
    TUNED_INLINE Update continued() const { return {alpha, nullptr, true}; }
};

// Distances in a kernel's steps; 0 is off. A step of a dot kernel is a vector's worth of k.
struct Prefetch {
    int32_t a, b, l2, c;
};

struct Lookahead;

// `count` tiles of one shape. Each is updated with `depth` steps of a times b, where depth > 0.
// The rows of c are contiguous. No element outside the tiles and their operands is touched, and
// unused lanes raise no floating-point flag.
struct TileRun {
    const char *a, *b;
    char* c;
    Index a_row, a_step;
    Index b_stride;  // from step to step; for a dot kernel, from column to column
    Index c_row;
    Index depth;
    Index last_columns;  // how many the tile's last vector holds
    Index count, a_next, b_next, c_next;
    Update update;
    int sets;              // of sums that take the steps in turn; at most tile_sets() or dot_sets()
    Lookahead* lookahead;  // or null
    bool has_distances;    // whether any is not 0, or the lookahead stops at L2; only then are the
                           // rest of these fields set
    Prefetch prefetch;
    const char *a_after, *b_after;  // the panels that follow the run's last
};

using TileKernel = void (*)(const TileRun&);

// sums = a times b, plus `earlier` unless that is null, for a few rows and 1 to streamed_depth
// steps. The rows of all but a are contiguous. Only the last chain leaves its sums in their places:
// the others need streamed_margin more bytes in each row.
struct StreamRun {
    Matrix a;
    const char *b, *earlier;
    char* sums;
    Index b_step, earlier_row, sums_row;
    Index columns, depth;
    // Prefetching leads b by `ahead`, or 0. From the place `turn` in a row it skips the gap to the
    // next, and leads by `beyond`.
    Index ahead, turn, beyond;
    Index sums_ahead;  // or 0
    bool is_last;
};

// With few sums, each multiply-add would wait for the last, so several sets of them take turns.
// That changes the order of summation, so all tiles of a product use its largest tile's number.
constexpr int tile_sets(Index sums) { return sums <= 6 ? 2 : 1; }
constexpr int dot_sets(Index sums) { return sums <= 2 ? 4 : sums <= 4 ? 2 : 1; }

// Has more rows than there are registers to point at, so a's rows must be adjacent elements.
struct TallKernel {
    int rows, vectors;
    TileKernel multiply;
};

struct StackKernels;  // in stack_contract.h
struct FastKernels;   // in fast_contract.h

// Takes any strides.
using Copy = void (*)(Index rows, Index columns, const Matrix& from, const Matrix& to);

constexpr int most_tile_rows = 8, most_tile_vectors = 4;
constexpr int most_dot_rows = 5, most_dot_columns = 8;
constexpr int least_spread_rows = 3;  // of a dot tile whose rows lie far apart
constexpr int most_tall_kernels = 2;
constexpr int most_streamed_rows = 8, streamed_depth = 8, streamed_margin = 256;

// The instructions that a step takes, whose rates differ from CPU to CPU.
enum class Multiplier { floats, int32, int64, groups };

// Everything for one type of element. Operands and sums have the same size.
struct Kernels {
    const char* name;
    Index size;        // of an element
    Index lanes;       // elements in a vector
    Index group;       // steps of k that one element holds
    Index components;  // real numbers in an element
    Multiplier multiplier;
    bool rounds;  // whether the order of summation matters

    // These take any strides in a, and contiguous rows in b. By [ragged][vectors - 1][rows - 1].
    TileKernel tiles[2][most_tile_vectors][most_tile_rows];
    int tile_rows[most_tile_vectors];  // the most that fit the registers, or 0

    // These run their vectors along k, where a and b are contiguous. By [rows - 1][columns - 1].
    TileKernel dots[most_dot_rows][most_dot_columns];
    int dot_columns[most_dot_rows];

    const StackKernels* stacks;  // null if an element holds several steps

    void (*streams[most_streamed_rows])(const StreamRun&);  // by rows - 1; null for too many

    TallKernel tall[most_tall_kernels];  // widest first; one that is absent has no rows

    // The triple loop, on any strides but for contiguous rows in c.
    void (*standard)(Index m, Index n, Index k, const Matrix& a, const Matrix& b, const Matrix& c,
                     const Update& update);
    const FastKernels* fast;  // null except for real numbers and whole integers

    Copy copy;
    // to = alpha * x + beta * y, as `update` says; contiguous, and `to` may be x or y.
    void (*combine)(Index length, const char* x, const char* y, char* to, const Update& update);
};

}  // namespace tuned
