// The kernels for stacks of small matrices, which hold either B or rows of C in registers.
#pragma once
#include "kernels/row.h"

namespace tuned {
namespace {

constexpr int reach = 4;  // the lines that one pointer addresses

// For a short k: B stays, while the rows of A pass.
template <class Math, class Row, int Steps, bool Strided = (Steps <= reach)>
void multiply_holding_b(const StackRun& run) {
    // So many steps are quicker to address if they are adjacent.
    if constexpr (!Strided) {
        if (run.a.column != Math::size) return multiply_holding_b<Math, Row, Steps, true>(run);
    }
    using Narrow = typename Row::Narrow;
    using Vector = typename Row::Vector;
    constexpr int vectors = Row::vectors, components = Math::components;
    constexpr bool has_later = Strided && Steps > reach;
    // What each row needs is copied to registers. The rest is read again for each matrix.
    const Row row(run.n);
    const Index a_row = run.a.row, c_row = run.c.row, c_ahead = run.c_ahead;
    const Index a_step = Strided ? run.a.column : Math::size;
    // Each row fetches its share of a later A that lies by columns, in the order of addresses.
    const Index fetch_step = a_row < a_step && a_step <= run.a_ahead ? Steps * Math::size : a_row;
    struct {
        const char *a, *b;
        char* c;
        Index left;
    } first = {run.a.data, run.b.data, run.c.data, run.count};
    Vector held[Steps][vectors];
    const auto hold = [&](const char* b) TUNED_INLINE_LAMBDA {
        TUNED_UNROLL(p, Steps) {
            if (p * Row::bytes % cache_line < Row::bytes) Row::fetch(b + run.b_ahead);
            TUNED_UNROLL(v, vectors) held[p][v] = row.read(b, v);
            advance(b, run.b.row);
        }
    };
    hold(first.b);
    for (;;) {
        // The later steps share the earlier ones' offsets, which saves registers.
        const char *a = first.a, *later = a + reach * a_step, *coming = a + run.a_ahead;
        char* c = first.c;
        if constexpr (has_later) asm("" : "+m"(first));  // or it would take the rows' registers
        Index rows = run.m;
        do {
            Cache::fetch_to_l1(coming);
            Row::fetch(c + c_ahead);
            Vector sums[vectors][components] = {};
            TUNED_UNROLL(p, Steps) TUNED_UNROLL(part, components) {
                const Vector entry = Narrow::broadcast(
                    (has_later && p >= reach ? later + (p - reach) * a_step : a + p * a_step) +
                    part * sizeof(typename Math::Lane));
                TUNED_UNROLL(v, vectors) {
                    sums[v][part] = Narrow::multiply_add(entry, held[p][v], sums[v][part]);
                }
            }
            TUNED_UNROLL(v, vectors) row.write(c, v, Narrow::total(sums[v]));
            advance(a, a_row);
            if constexpr (has_later) advance(later, a_row);
            advance(coming, fetch_step);
            advance(c, c_row);
        } while (--rows != 0);
        if (--first.left == 0) return;
        first.a += run.a.next;
        first.c += run.c.next;
        if (run.b.next != 0) hold(first.b += run.b.next);
    }
}

// Sums a tile of C whose first row of A is at `first_a`, while the rows of B pass. Real numbers
// only.
template <class Math, class Row, int Rows, int Vectors>
TUNED_INLINE void sum_tile(const StackRun& run, const Row& row, const char* first_a, const char* b,
                           Index b_ahead, typename Row::Vector (&sums)[Rows][Vectors]) {
    using Narrow = typename Row::Narrow;
    using Vector = typename Row::Vector;
    constexpr int pointers = (Rows + reach - 1) / reach;
    const Index a_row = run.a.row, a_step = run.a.column, b_row = run.b.row;
    // Each step fetches its share of A, in the order of addresses if the rows are adjacent.
    const Index fetch_step = a_step == Math::size ? Rows * Math::size : a_step;
    const char *a[pointers], *coming = first_a + run.a_ahead;
    TUNED_UNROLL(i, pointers) a[i] = first_a + i * reach * a_row;
    const auto sum_chain = [&](Index steps) TUNED_INLINE_LAMBDA {
        TUNED_UNROLL(i, Rows) TUNED_UNROLL(v, Vectors) sums[i][v] = Vector{};
        do {
            fetch_bytes<Rows * Math::size>(coming);
            if (b_ahead) Row::fetch(b + b_ahead);
            Vector passing[Vectors];
            TUNED_UNROLL(v, Vectors) passing[v] = in_register(row.read(b, v));
            TUNED_UNROLL(i, Rows) {
                const Vector entry = Narrow::broadcast(a[i / reach] + i % reach * a_row);
                TUNED_UNROLL(v, Vectors) {
                    sums[i][v] = Narrow::multiply_add(entry, passing[v], sums[i][v]);
                }
            }
            TUNED_UNROLL(i, pointers) advance(a[i], a_step);
            advance(b, b_row);
            advance(coming, fetch_step);
        } while (--steps != 0);
    };
    volatile Vector earlier[Rows][Vectors];  // or they would compete for the registers
    for (Index left = run.k;; left -= run.chain) {
        sum_chain(least(left, run.chain));
        if (__builtin_expect(left < run.k, 0)) {
            TUNED_UNROLL(i, Rows) TUNED_UNROLL(v, Vectors) sums[i][v] += earlier[i][v];
        }
        if (__builtin_expect(left <= run.chain, 1)) return;
        TUNED_UNROLL(i, Rows) TUNED_UNROLL(v, Vectors) earlier[i][v] = sums[i][v];
    }
}

// For a longer k: `Rows` rows of C stay.
template <class Math, class Row, int Rows>
void multiply_holding_c(const StackRun& run) {
    const Row row(run.n);
    for (Index item = 0; item < run.count; ++item) {
        const char *a = run.a.data + item * run.a.next, *b = run.b.data + item * run.b.next;
        char* c = run.c.data + item * run.c.next;
        for (Index rows = run.m; rows > 0; rows -= Rows, a += Rows * run.a.row) {
            typename Row::Vector sums[Rows][Row::vectors];
            sum_tile<Math>(run, row, a, b, rows == run.m ? run.b_ahead : 0, sums);
            const Index c_row = run.c.row, c_ahead = run.c_ahead;
            TUNED_UNROLL(i, Rows) {
                Row::fetch(c + c_ahead);
                TUNED_UNROLL(v, Row::vectors) row.write(c, v, sums[i][v]);
                advance(c, c_row);
            }
        }
    }
}

// Transposes each square of `Rows` lanes. Of one stage, which swaps blocks of `Block`, and the
// rest.
template <int Block, int Rows, int Vectors, class Vector>
TUNED_INLINE void turn_squares(Vector (&tile)[Rows][Vectors], int v) {
    if constexpr (Block < Rows) {
        TUNED_UNROLL(i, Rows) {
            if (i & Block) continue;
            const Vector x = tile[i][v], y = tile[i + Block][v];
            tile[i][v] = shuffle<Interleave<Block, false>>(x, y);
            tile[i + Block][v] = shuffle<Interleave<Block, true>>(x, y);
        }
        turn_squares<2 * Block>(tile, v);
    }
}

// The same for a C with contiguous columns. Its shuffles overlap the next tile's multiply-adds,
// which a pass of their own would not. The last tile may repeat some rows.
template <class Math, class Row, int Rows>
void multiply_turning_c(const StackRun& run) {
    constexpr int vectors = Row::vectors;
    const Row row(run.n);
    // Where a vector holds two squares, the columns from one to the other.
    const Index apart = least<Index>(Rows, run.n - Rows);
    for (Index item = 0; item < run.count; ++item) {
        for (Index next = 0; next < run.m; next += Rows) {
            const Index first = least(next, run.m - Rows);
            typename Math::Vector sums[Rows][vectors];
            sum_tile<Math>(run, row, run.a.at(first, 0, item).data, run.b.at(0, 0, item).data,
                           next == 0 ? run.b_ahead : 0, sums);
            const Index c_column = run.c.column, c_ahead = run.c_ahead;
            char* const tile = run.c.at(first, 0, item).data;
            TUNED_UNROLL(v, vectors) {
                turn_squares<1>(sums, v);
                char* c =
                    tile +
                    (v > 0 && v == vectors - 1 ? run.n - Math::lanes : v * Math::lanes) * c_column;
                TUNED_UNROLL(i, Rows) {
                    Cache::fetch_to_l1(c + c_ahead);
                    if constexpr (Rows == Math::lanes) {
                        store(c, sums[i][v]);
                    } else {
                        using Split = Halves<vector_bytes>;
                        Cache::fetch_to_l1(c + apart * c_column + c_ahead);
                        Split::write(c, c + apart * c_column, (typename Split::Whole)sums[i][v]);
                    }
                    advance(c, c_column);
                }
            }
        }
    }
}

}  // namespace
}  // namespace tuned
