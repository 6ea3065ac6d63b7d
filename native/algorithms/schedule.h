// All that is decided about a call before any of it is computed. dispatch/decide.h makes it.
#pragma once
#include <array>

#include "algorithms/conversion.h"
#include "algorithms/product.h"
#include "tuned.h"

namespace tuned {

enum Form { form_rows, form_columns, form_dots };
enum Split { split_m, split_n, split_k, split_stack };

// How register tiles cover a block, and in which order each sums its steps of k.
struct Tiling {
    const Kernels* kernels;
    bool dots;          // whether vectors run along k rather than along the result's rows
    bool has_dot_edge;  // whether columns that would fill little of a vector go to a dot kernel
    bool interleaves;   // whether each chain takes its steps from all over the block
    bool spreads_rows;  // whether each tile takes its rows from all over the block
    bool into_l2;       // whether the next block is fetched only that far
    int sets;           // of sums that take the steps in turn
    Index mr, nr;
    TileKernel tall;     // for a tile that needs a kernel of its own, else null
    Index chain;         // the most steps between two updates of the result
    Index group_bytes;   // of rows of A and C that stay in L1 while a few panels of B pass
    Index burst;         // the most lines of the next block to prefetch in a step, or 0
    Index stream_ahead;  // bytes by which prefetching leads each interleaved row of B
    Index stream_gap;    // the most bytes between interleaved rows, or between spread ones of A
    Prefetch prefetch;
};

// The matrix whose block stays in the cache while the others pass.
enum class Kept { a, b, c };

// The cache blocks. kc counts the kernels' steps, each of which may hold several entries.
struct Blocking {
    Kept kept;
    bool pack_a, pack_b;
    bool is_one_block;  // whether multiply_small() does all that the loops over blocks would
    Index mc, kc, nc;
    Index strip;       // columns of a kept C that are finished before the next are begun
    Index depth_unit;  // k is cut only at multiples of this many steps
};

// What takes the place of a lookahead and its blocks for an operand that is found in the caches.
// It cuts k in the same places, so the result's bits are the same.
struct IfCached {
    double slowest_load;  // in nanoseconds; 0 if the lookahead runs regardless
    Index mc, nc;
    // If not 0, there is no time to probe: an operand counts as cached if the thread has read it,
    // and no more than this since.
    Index recent_bytes;
};

// Sizes in bytes, which follow from the caches.
struct Memory {
    Index shelf;         // of the panels that a team shares at a time
    Index staged;        // of the sums that a thread holds apart from the result
    Index partial;       // of the slabs' sums that all threads hold
    Index prefetched;    // the largest block that is fetched ahead
    Index pass;          // the least of a pass over memory that is worth a thread
    Index stream_ahead;  // by which prefetching leads a sequential read
    Index streams;       // not bytes: how many rows are read side by side
};

using Ways = tuned_ways;

// Teams claim boxes of the work. A team's threads share a last-level cache and packed panels, and
// claim parts of its box. Only the slabs decide the result's bits, and never who claims what.
struct Grid {
    int teams, team_size;
    Ways threads;  // along each dimension, in all teams together
    Ways boxes;    // at least one for each team; `depth` is the slabs that are computed at a time
    Index part_rows, part_columns;  // of each box
    Split split;                    // the dimension with the most threads
    Index spare;                    // boxes or parts for each thread
};

constexpr Grid one_thread = {1, 1, {1, 1, 1, 1}, {1, 1, 1, 1}, 1, 1, split_m, 1};

// When the upper triangle of a symmetric result is copied to the lower.
enum class Mirror {
    never,       // the whole result is computed
    in_strips,   // by the thread that computed a strip, while it is in the cache
    afterwards,  // by all threads
    added        // both triangles are added to what the result held
};

struct DenseKernel;
struct PairedKernel;
struct RowDotKernels;

// How a stack of small matrices goes through the kernels of its own.
struct Gathering {
    const DenseKernel* dense;   // or null; the held kernels take what it leaves
    const RowDotKernels* dots;  // or null; these take everything
    Index columns;              // of B and C that they take at a time
    Index rows;                 // the most of C that they hold, or 0 if they hold B
    Index ahead;                // matrices by which prefetching leads
    Index repeated;             // matrices of several short runs that are set up for at a time
    bool turns;                 // whether they write C by columns
    bool streams;               // whether results are written past the caches
};

struct Classic {
    Index tile, cutoff, leaf;
    Index rows, columns;  // of the largest box
};

struct Fast {
    const PairedKernel* tile;
    int levels;      // of Strassen's recursion; at most 3
    bool may_scale;  // whether the product repays scaling its operands' lines
    Index cutoff, paired;
    Index run;  // bytes of a row that packing reads at a time

    Index products() const { return std::array{1, 7, 49, 343}[levels]; }
    int siblings() const { return levels > 0 ? 7 : 1; }  // whose operands are packed together
};

// A path sets only the members that it reads: the tiny one those up to `transposes`.
struct Schedule {
    tuned_path path;
    tuned_algorithm algorithm;
    const Route* route;
    Tiling tiling;
    Conversions conversions;  // of the call's matrices
    bool transposes;          // whether the kernels compute the result's transpose

    bool may_narrow;  // whether the entries are worth scanning for a better schedule
    bool unfolds;     // whether each matrix's rows are taken as a stack of single rows
    Form form;
    Index narrow_from;
    Blocking blocking;
    IfCached if_cached;
    Memory memory;
    Grid grid;
    Mirror mirror;
    Index slab;      // entries of k that are summed apart, and then added to the result
    Index run;       // matrices of a stack that go through the kernels together
    Index gathered;  // how many of them the kernels for stacks take at a time, or 0
    Gathering gathering;
    Classic classic;
    Fast fast;
    double nanoseconds;  // by the cost model
    bool is_short;       // whether it would be over before a sleeping worker woke

    // Before a call: whether it must find out if its operands are cached. During it: that they are
    // not.
    bool may_be_cold() const { return if_cached.slowest_load > 0; }

    // A result that is small enough for that question is mostly new, and so in the caches.
    bool fetches_result(const Product& product) const {
        return !may_be_cold() && !product.is_staged;
    }

    int threads() const { return grid.teams * grid.team_size; }

    // Of the matrices as the kernels take them.
    const Conversion& a() const { return transposes ? conversions.b : conversions.a; }
    const Conversion& b() const { return transposes ? conversions.a : conversions.b; }
    const Conversion& c() const { return conversions.c; }
    bool converts_an_operand() const { return conversions.a.converts || conversions.b.converts; }

    // Whether the kernels read a copy of each block: because it is packed, or converted.
    bool copies_a() const { return blocking.pack_a || a().converts; }
    bool copies_b() const { return blocking.pack_b || b().converts; }
};

}  // namespace tuned
