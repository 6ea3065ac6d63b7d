// The serial algorithms. They take elements of the kernels' type, in any strides, and a result
// with contiguous rows.
#pragma once
#include "algorithms/product.h"
#include "tuned.h"

namespace tuned {

// A plan made concrete for one product.
struct Method {
    const Kernels* kernels;
    tuned_algorithm algorithm;
    bool dots;         // whether vectors run along k rather than along the result's rows
    Index mr, nr;      // a tile that the kernels have
    Index chain;       // the most steps summed in a register, which bounds the rounding error
    bool in_order;     // whether they are summed strictly one after another
    bool interleaves;  // whether each chain takes its steps from all over the block
    TileKernel panel;  // for `packed`: the kernel of this tile
    Prefetch prefetch;

    Index tile, cutoff, leaf;

    bool is_one_block;  // whether multiply_small() does all that the blocking loops would
    Index mc, kc, nc;
    Index depth_unit;  // k is cut only at multiples of this
    bool pack_a, pack_b;
    bool dots_at_edge;  // whether columns that would fill little of a vector go to a dot kernel
    // Whether blocks go across B before they go down it, and how wide a strip that covers at once.
    bool across;
    Index strip;
    bool into_l2;
    Index burst;  // lines of the next block to prefetch at a time, or 0
};

// How many of n columns are left to a dot kernel, if the method allows any.
inline Index edge_columns(const Kernels& kernels, Index n) {
    const Index rest = n & (kernels.lanes - 1);
    return n > rest && rest <= std::min<Index>(kernels.lanes / 2,
                                               kernels.dot_columns[most_dot_rows - 1])
               ? rest
               : 0;
}

// Whether the kernels of this form can read A, or B, only from a copy.
inline bool must_pack_a(const Method& method, const Product& product) {
    return method.dots && !has_contiguous_rows(product.a, product.k, method.kernels->size);
}

inline bool must_pack_b(const Method& method, const Product& product) {
    const Index size = method.kernels->size;
    return method.dots ? !has_contiguous_rows(product.b.transposed(), product.k, size)
                       : !has_contiguous_rows(product.b, product.n, size);
}

// An operand as tiles read it: a row of A, or a column of B, is a line.
struct Panels {
    const char* data;
    Index line, step;
    Index panel;  // from one tile's lines to the next's
    Index next;   // from one matrix of a stack to the next
};

inline Panels in_place(const Matrix& lines, Index tile_lines) {
    return {lines.data, lines.row, lines.column, tile_lines * lines.row, lines.next};
}

// Covers a block with tiles, reading `a` and `b` instead of the block's own operands.
void multiply_tiles(const Method& method, const Product& block, const Panels& a, const Panels& b,
                    Lookahead* lookahead);

// For what fits the cache whole: copies only an operand whose layout the kernels cannot read.
void multiply_small(const Method& method, const Product& product);

void multiply_standard(const Method& method, const Product& product);
void multiply_tiled(const Method& method, const Product& product);
void multiply_recursive(const Method& method, const Product& product);
void multiply_blocked(const Method& method, const Product& product);  // `packed` and `direct`

inline void run_algorithm(const Method& method, const Product& product) {
    switch (method.algorithm) {
        case TUNED_ALGORITHM_STANDARD:
            return multiply_standard(method, product);
        case TUNED_ALGORITHM_TILED:
            return multiply_tiled(method, product);
        case TUNED_ALGORITHM_RECURSIVE:
            return multiply_recursive(method, product);
        default:
            if (method.is_one_block || product.count > 1) return multiply_small(method, product);
            return multiply_blocked(method, product);
    }
}

}  // namespace tuned
