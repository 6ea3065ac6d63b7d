// The microkernel: a tile of C held in registers, fed by a broadcast column of A and a row of B.
#pragma once
#include "kernels/arithmetic.h"
#include "kernels/prefetch.h"

namespace tuned {
namespace {

constexpr Index least_steps_in_sets = 16;

// A complex tile is the real one with twice the rows: one for each component of A's entries.
template <class Math, int Rows, int Vectors, bool Ragged>
class Tile {
    using Vector = typename Math::Vector;
    using Lane = typename Math::Lane;
    static constexpr int last = Vectors - 1;

   public:
    TUNED_INLINE explicit Tile(Index last_columns) : edge_(last_columns) {}

    TUNED_INLINE void clear() {
        TUNED_UNROLL(component, Math::components) TUNED_UNROLL(i, Rows) TUNED_UNROLL(v, Vectors) {
            sums_[component][i][v] = Vector{};
        }
    }

    TUNED_INLINE void step(const char* a, Index a_row, const char* b) {
        Vector row[Vectors];
        TUNED_UNROLL(v, last) row[v] = load<Vector>(b + v * vector_bytes);
        row[last] = edge_.load(b + last * vector_bytes);
        if constexpr (Rows * Math::components == 2) {
            TUNED_UNROLL(v, Vectors) row[v] = in_register(row[v]);
        }
        // The lower rows share the upper ones' offsets, as a register for each would be too many.
        constexpr int half = Rows > 5 && Rows <= most_tile_rows ? (Rows + 1) / 2 : Rows;
        const char* lower = a + half * a_row;
        if constexpr (half < Rows) asm("" : "+r"(lower));
        TUNED_UNROLL(i, Rows) TUNED_UNROLL(component, Math::components) {
            const char* at = i < half ? a + i * a_row : lower + (i - half) * a_row;
            const Vector entry = broadcast(load<Lane>(at + component * sizeof(Lane)));
            Vector(&sums)[Vectors] = sums_[component][i];
            TUNED_UNROLL(v, last) sums[v] = Math::multiply_add(entry, row[v], sums[v]);
            sums[last] = edge_.multiply_add(entry, row[last], sums[last]);
        }
    }

    TUNED_INLINE void absorb(const Tile& other) {
        TUNED_UNROLL(component, Math::components) TUNED_UNROLL(i, Rows) TUNED_UNROLL(v, Vectors) {
            sums_[component][i][v] =
                join<Math>(sums_[component][i][v], other.sums_[component][i][v]);
        }
    }

    TUNED_INLINE void write(char* c, Index c_row, const Update& update) {
        join_components();
        write_joined(c, c_row, update);
    }

    TUNED_INLINE void join_components() {
        if constexpr (Math::components == 2) {
            TUNED_UNROLL(i, Rows) TUNED_UNROLL(v, Vectors) {
                sums_[0][i][v] += Math::turn(sums_[1][i][v]);
            }
        }
    }

    // These two come after that.
    TUNED_INLINE void add(const char* from, Index row) {
        TUNED_UNROLL(i, Rows) {
            Vector(&sums)[Vectors] = sums_[0][i];
            TUNED_UNROLL(v, last)
            sums[v] = join<Math>(sums[v], load<Vector>(from + v * vector_bytes));
            sums[last] = join<Math>(sums[last], edge_.load(from + last * vector_bytes));
            from += row;
        }
    }

    TUNED_INLINE void write_joined(char* c, Index c_row, const Update& update) {
        update_tile<Math>(sums_[0], c, c, c_row, edge_, update);
    }

   private:
    Vector sums_[Math::components][Rows][Vectors];
    Edge<Math, Ragged> edge_;
};

template <class Math, int Rows, int Vectors, bool Ragged, class Memory>
[[gnu::noinline]] void multiply_any_run(const TileRun& run) {
    constexpr bool is_tall = Rows * Math::components > most_tile_rows;
    constexpr bool has_sets = Math::rounds && tile_sets(Rows * Vectors * Math::components) > 1;
    constexpr int turns = Rows <= 2 ? Rows : Rows <= 4 ? 4 : 8;
    constexpr int row_bytes = Vectors * vector_bytes;
    Tile<Math, Rows, Vectors, Ragged> tile(run.last_columns);
    const Index a_row = is_tall ? Math::size : run.a_row, a_step = run.a_step,
                b_step = run.b_stride;
    const char *first_a = run.a, *first_b = run.b;
    char* c = run.c;
    for (Index left = run.count; left > 0; --left) {
        Cursor at = {first_a, first_b, a_step, b_step};
        const auto step = [&](auto& sums) TUNED_INLINE_LAMBDA {
            sums.step(at.a, a_row, at.b);
            at.advance();
        };
        // A line of A lasts for several steps or serves several rows, so the rows take turns.
        const auto fetch_a = [&](auto fetch, const char* a, Index turn) TUNED_INLINE_LAMBDA {
            if constexpr (is_tall)
                fetch_lines<Rows * Math::size>(fetch, a);
            else
                fetch(a + least<Index>(turn & (turns - 1), Rows - 1) * a_row);
        };
        const auto fetch_b = [&](auto fetch, const char* b)
                                 TUNED_INLINE_LAMBDA { fetch_lines<row_bytes>(fetch, b); };
        const Footprint footprint = {fetch_a, fetch_b, c, Rows, row_bytes, left > 1};
        tile.clear();
        const Index steps = run.depth;
        if (has_sets && run.sets > 1 && steps >= least_steps_in_sets) {
            auto other = tile;
            take_steps<Memory, 2>(steps / 2, run, at, footprint,
                                  [&](int set) TUNED_INLINE_LAMBDA { step(set ? other : tile); });
            tile.absorb(other);
            if (steps % 2) step(tile);
        } else {
            take_steps<Memory, 1>(steps, run, at, footprint,
                                  [&](int) TUNED_INLINE_LAMBDA { step(tile); });
        }
        tile.write(c, run.c_row, run.update);
        first_a += run.a_next;
        first_b += run.b_next;
        c += run.c_next;
    }
}

// Takes its operands as they lie, be that in the caller's arrays or in packed panels.
template <class Math, int Rows, int Vectors, bool Ragged, class Memory = Cache>
void multiply_tile_run(const TileRun& run) {
    // With a short k, weighing the options for each tile would take as long as its sums.
    const bool is_plain = !run.lookahead && !run.has_distances && !run.update.alpha &&
                          !run.update.keep && (run.sets == 1 || run.depth < least_steps_in_sets);
    if (Rows * Math::components > most_tile_rows || !is_plain)
        return multiply_any_run<Math, Rows, Vectors, Ragged, Memory>(run);
    Tile<Math, Rows, Vectors, Ragged> tile(run.last_columns);
    const char *first_a = run.a, *first_b = run.b;
    char* c = run.c;
    for (Index left = run.count; left > 0; --left) {
        Cursor at = {first_a, first_b, run.a_step, run.b_stride};
        const Index a_row = run.a_row;
        tile.clear();
        take_turns<1>(run.depth, [&](int) TUNED_INLINE_LAMBDA {
            tile.step(at.a, a_row, at.b);
            at.advance();
        });
        tile.write(c, run.c_row, {});
        first_a += run.a_next;
        first_b += run.b_next;
        c += run.c_next;
    }
}

}  // namespace
}  // namespace tuned
