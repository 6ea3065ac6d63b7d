// The microkernel: a tile of C held in registers, fed by a broadcast column of A and a row of B.
#pragma once
#include "kernels/arithmetic.h"

namespace tuned {
namespace {

// A complex tile is the real one with twice the rows: one for each part of A's entries.
template <class Math, int Rows, int Vectors, bool Ragged>
class Tile {
    using Vector = typename Math::Vector;
    using Lane = typename Math::Lane;
    static constexpr int last = Vectors - 1;

   public:
    TUNED_INLINE explicit Tile(Index last_columns) : edge_(last_columns) {}

    TUNED_INLINE void clear() {
        TUNED_UNROLL(part, Math::parts) TUNED_UNROLL(i, Rows) TUNED_UNROLL(v, Vectors) {
            sums_[part][i][v] = Vector{};
        }
    }

    TUNED_INLINE void step(const char* a, Index a_row, const char* b) {
        Vector row[Vectors];
        TUNED_UNROLL(v, last) row[v] = load<Vector>(b + v * vector_bytes);
        row[last] = edge_.load(b + last * vector_bytes);
        TUNED_UNROLL(i, Rows) TUNED_UNROLL(part, Math::parts) {
            const Vector entry = broadcast(load<Lane>(a + i * a_row + part * sizeof(Lane)));
            Vector(&sums)[Vectors] = sums_[part][i];
            TUNED_UNROLL(v, last) sums[v] = Math::multiply_add(entry, row[v], sums[v]);
            sums[last] = edge_.multiply_add(entry, row[last], sums[last]);
        }
    }

    TUNED_INLINE void absorb(const Tile& other) {
        TUNED_UNROLL(part, Math::parts) TUNED_UNROLL(i, Rows) TUNED_UNROLL(v, Vectors) {
            sums_[part][i][v] = join<Math>(sums_[part][i][v], other.sums_[part][i][v]);
        }
    }

    TUNED_INLINE void write(char* c, Index c_row, const Update& update) {
        if constexpr (Math::parts == 2) {
            TUNED_UNROLL(i, Rows) TUNED_UNROLL(v, Vectors) {
                sums_[0][i][v] += Math::turn(sums_[1][i][v]);
            }
        }
        update_tile<Math>(sums_[0], c, c, c_row, edge_, update);
    }

   private:
    Vector sums_[Math::parts][Rows][Vectors];
    Edge<Math, Ragged> edge_;
};

template <void (&fetch)(const char*), int Bytes>
TUNED_INLINE void fetch_lines(const char* from) {
    TUNED_UNROLL(line, (Bytes + cache_line - 1) / cache_line) fetch(from + line * cache_line);
}

template <void (&fetch)(const char*), int Rows, int Vectors>
TUNED_INLINE void fetch_tile(const char* c, Index c_row) {
#pragma GCC unroll 1
    for (int i = 0; i < Rows; ++i, c += c_row) {
        fetch_lines<fetch, Vectors * vector_bytes>(c);
        fetch(c + Vectors * vector_bytes - 1);  // rows seldom start on a line
    }
}

// Calls step() `steps` times, and lets the lookahead advance in between. A call is Weight steps.
template <class Memory, int Weight = 1, class Step>
TUNED_INLINE void repeat_looking_ahead(Index steps, Lookahead* lookahead, const Step& step) {
    do {
        Index stretch = steps;
        if (lookahead) {
            stretch = least<Index>(steps, uint64_t(lookahead->interval + Weight - 1) / Weight);
            lookahead->advance<Memory>(stretch * Weight);
        }
        steps -= stretch;
        do step();
        while (--stretch);
    } while (steps);
}

// Takes its operands where they lie.
template <class Math, int Rows, int Vectors, bool Ragged, class Memory = Cache>
void multiply_in_place(const TileRun& run) {
    Tile<Math, Rows, Vectors, Ragged> tile(run.last_columns);
    const Index a_row = run.a_row, a_step = run.a_step, b_step = run.b_stride;
    const char *first_a = run.a, *first_b = run.b;
    char* c = run.c;
    for (Index left = run.count; left > 0; --left) {
        const char *a = first_a, *b = first_b;
        const auto step = [&](auto& sums) __attribute__((always_inline)) {
            sums.step(a, a_row, b);
            a += a_step;
            b += b_step;
        };
        tile.clear();
        const Index steps = run.depth;
        // With few sums, each multiply-add would wait for the last, so two sets take turns.
        constexpr bool has_few_sums = Math::rounds && Rows * Vectors * Math::parts <= 6;
        if (Rows <= 2 && steps == streamed_depth && !run.lookahead) {
            // Unrolled, each load instruction follows one row of B, which the hardware prefetches.
            TUNED_UNROLL(p, Rows <= 2 ? streamed_depth : 0) step(tile);
        } else if (has_few_sums && steps >= 16 && !run.in_order) {
            auto other = tile;
            repeat_looking_ahead<Memory, 2>(steps / 2, run.lookahead,
                                            [&]() __attribute__((always_inline)) {
                                                step(tile);
                                                step(other);
                                            });
            tile.absorb(other);
            if (steps % 2) step(tile);
        } else {
            repeat_looking_ahead<Memory>(steps, run.lookahead,
                                         [&]() __attribute__((always_inline)) { step(tile); });
        }
        tile.write(c, run.c_row, run.update);
        first_a += run.a_next;
        first_b += run.b_next;
        c += run.c_next;
    }
}

// Takes packed panels, and prefetches in phases. C goes to L2 at the start, and to L1 `c` steps
// before the end. The L2 prefetches of A and B move on to the next panels `l2` steps before it.
template <class Math, int Rows, int Vectors, class Memory = Cache>
void multiply_panels(const TileRun& run) {
    constexpr int a_step = Rows * Math::size, b_step = Vectors * vector_bytes;
    const Prefetch ahead = run.prefetch;
    const Index depth = run.depth;
    const bool phased = depth > ahead.l2 && depth > ahead.c;
    const Index c_due = phased && ahead.c ? depth - ahead.c : -1;
    const Index panels_due = phased && ahead.l2 ? depth - ahead.l2 : -1;
    const Index a_near = Index{ahead.a} * a_step, b_near = Index{ahead.b} * b_step;

    Tile<Math, Rows, Vectors, false> tile(Math::lanes);
    for (Index t = 0; t < run.count; ++t) {
        const char *a = run.a + t * run.a_next, *b = run.b + t * run.b_next;
        char* c = run.c + t * run.c_next;
        Index a_far = Index{ahead.l2} * a_step, b_far = Index{ahead.l2} * b_step;
        if (c_due >= 0) fetch_tile<Memory::fetch_to_l2, Rows, Vectors>(c, run.c_row);
        tile.clear();
        for (Index p = 0; p < depth;) {
            if (p == c_due) fetch_tile<Memory::fetch_to_l1, Rows, Vectors>(c, run.c_row);
            if (p == panels_due) {
                const bool is_last = t + 1 == run.count;
                a_far = (is_last ? run.a_after : run.a + (t + 1) * run.a_next) - a;
                b_far = (is_last ? run.b_after : run.b + (t + 1) * run.b_next) - b;
            }
            const Index end = least(c_due > p ? c_due : depth, panels_due > p ? panels_due : depth);
            if (!(ahead.a | ahead.b | ahead.l2)) {
                for (; p < end; ++p, a += a_step, b += b_step) tile.step(a, Math::size, b);
            }
            for (; p < end; ++p, a += a_step, b += b_step) {
                if (a_near) fetch_lines<Memory::fetch_to_l1, a_step>(a + a_near);
                if (b_near) fetch_lines<Memory::fetch_to_l1, b_step>(b + b_near);
                if (ahead.l2) {
                    fetch_lines<Memory::fetch_to_l2, a_step>(a + a_far);
                    fetch_lines<Memory::fetch_to_l2, b_step>(b + b_far);
                }
                tile.step(a, Math::size, b);
            }
        }
        tile.write(c, run.c_row, run.update);
    }
}

}  // namespace
}  // namespace tuned
