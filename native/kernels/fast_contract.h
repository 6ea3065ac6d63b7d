// What the kernels give to the algorithms that do fewer multiplications. Strides are in bytes.
#pragma once
#include "kernels/kernels.h"

namespace tuned {

constexpr int most_terms = 8;

// A tile's loop over k is cut into stretches. Each adds some rows of the tile before it to a block
// of the result, and fetches those rows for this tile, so that the multiply-adds hide both.
struct Stretch {
    Index c;           // from a tile's place in the result to the first row
    const char* sums;  // that row in PairedRun::sums
    const void* factor;
    Index turns;
    bool adds;  // or else it overwrites
};

// One whole tile. A's rows and B's panel are contiguous. The steps that are taken in pairs come
// first, and one more step after `depth` holds the sums of those pairs' products.
struct PairedRun {
    const char *a, *b;
    Index a_row, c_row;
    Index depth, paired_depth;
    Index b_ahead;        // steps by which pairs prefetch B
    const char* a_after;  // worth prefetching, `a_pace` bytes in each turn
    Index a_pace;
    char* sums;      // holds the tile before, and gets this one; its rows are dense
    const char* c;   // this tile's place
    char* c_before;  // or null, if `sums` is to be added nowhere
    const Stretch* stretches;
    int stretch_count;
};

// Each turn of its loop takes `pairs` pairs of steps and `singles` other steps.
struct PairedKernel {
    int rows, vectors;
    int paired_rows;  // those that halve a pair's multiplications
    int pairs, singles;
    int stretch_rows;
    void (*multiply)(const PairedRun&);

    TUNED_INLINE Index turn() const { return 2 * pairs + singles; }
    TUNED_INLINE Index paired_depth(Index depth) const { return depth / turn() * 2 * pairs; }
};

// Sums blocks with contiguous rows. Each row of the sum is written in pieces.
struct SumRun {
    struct Term {
        const char* first;
        Index row;
        const void* factor;
    };
    Term terms[most_terms];
    int count;
    Index rows, columns;
    Index rows_ahead;  // by which prefetching leads each term
    bool adds;         // whether `to` is one more term
    char* to;
    Index to_row;
    Index piece, to_piece;  // the columns in one, and the way to the next
};

// x + factor * y, for contiguous x and y.
struct TwoTerms {
    const char *x, *y;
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
    PairedKernel tiles[3];  // by their share of paired work, from none up
    int tile_count;
    void (*sum_blocks)(const SumRun&);
    // Writes past the caches, to an aligned place. Other threads see it after end_streams().
    void (*stream_sum)(Index length, const TwoTerms&, char* to);
    void (*end_streams)();
    // These write, or add to, the extra step of a row and of a panel.
    void (*sum_row_pairs)(Index depth, const TwoTerms& row, bool adds, char* to);
    void (*sum_column_pairs)(Index depth, Index columns, const TwoTerms& panel, bool adds,
                             char* to);
    // These two only for floating point. `factors` has one for each entry. A null factor is 1.
    Magnitudes (*survey_line)(const SurveyRun&);
    void (*scale_line)(Index length, const char* line, const void* factor, const void* factors,
                       char* to);
};

}  // namespace tuned
