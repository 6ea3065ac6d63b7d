// The kernel for operands that are both contiguous along k: a tile of dot products.
// It wastes no lanes on a narrow result, but pays for summing across each vector.
#pragma once
#include "kernels/tile.h"

namespace tuned {
namespace {

// Lane l of the result is the sum of the lanes of vectors[l]. Spare lanes repeat real sums.
template <class Math, int Block, class Vector, int Count>
TUNED_INLINE Vector sum_each(const Vector (&vectors)[Count]) {
    if constexpr (Block == lanes_of<Vector>) {
        return vectors[0];
    } else {
        Vector halved[(Count + 1) / 2];
        TUNED_UNROLL(pair, (Count + 1) / 2) {
            const Vector x = vectors[2 * pair], y = vectors[least(2 * pair + 1, Count - 1)];
            halved[pair] = join<Math>(shuffle<Interleave<Block, false>>(x, y),
                                      shuffle<Interleave<Block, true>>(x, y));
        }
        return sum_each<Math, 2 * Block>(halved);
    }
}

template <class Math, int Rows, int Columns, int sets>
class DotTile {
    using Vector = typename Math::Vector;
    static constexpr int width = Columns * Math::components;

   public:
    TUNED_INLINE void clear() {
        TUNED_UNROLL(set, sets) TUNED_UNROLL(i, Rows) TUNED_UNROLL(j, width) {
            sums_[set][i][j] = Vector{};
        }
    }

    template <class Load>
    TUNED_INLINE void step(int set, const char* a, Index a_row, const char* b, Index b_column,
                           const Load& read) {
        // A complex number also meets its partner with its components swapped. The fewer are
        // swapped.
        constexpr bool swaps_rows = Math::components == 2 && Rows == 1;
        Vector rows[Rows];
        TUNED_UNROLL(i, Rows) rows[i] = read(a + i * a_row);
        TUNED_UNROLL(j, Columns) {
            const Vector column = read(b + j * b_column);
            TUNED_UNROLL(component, Math::components) TUNED_UNROLL(i, Rows) {
                Vector x = rows[i], y = column;
                Vector& swapped = swaps_rows ? x : y;
                if (component == 1) swapped = shuffle<SwapNeighbours>(swapped, swapped);
                Vector& sum = sums_[set][i][j * Math::components + component];
                sum = Math::multiply_add(x, y, sum);
            }
        }
    }

    TUNED_INLINE void write(char* c, Index c_row, const Update& update) {
        Vector totals[Rows][1];
        TUNED_UNROLL(i, Rows) {
            Vector(&row)[width] = sums_[0][i];
            TUNED_UNROLL(j, width) {
                TUNED_UNROLL(set, sets - 1) row[j] = join<Math>(row[j], sums_[set + 1][i][j]);
                // A real part is the products of real parts less those of imaginary ones.
                if (Math::components == 2 && j % 2 == 0) row[j] = shuffle<Blend>(row[j], -row[j]);
            }
            totals[i][0] = sum_each<Math, 1>(row);
        }
        update_tile<Math>(totals, c, c, c_row, Edge<Math, (Columns < Math::lanes)>(Columns),
                          update);
    }

   private:
    struct Blend {
        static constexpr int lane(int l, int lanes) { return l + l % 2 * lanes; }
    };
    Vector sums_[sets][Rows][width];
};

// Each kind of prefetching has a loop of its own, as a short one would spend long on choosing.
enum class Fetching { none, a, any };

template <class Math, int Rows, int Columns, int sets, Fetching fetching>
[[gnu::noinline]] void multiply_dots(const TileRun& run) {
    using Vector = typename Math::Vector;
    DotTile<Math, Rows, Columns, sets> tile;
    const Index a_row = run.a_row, b_column = run.b_stride;
    const Index vectors = run.depth / Math::lanes, rest = run.depth % Math::lanes;
    const FirstLanes<Vector> tail(rest * Math::components);
    const auto whole = [](const char* from)
                           TUNED_INLINE_LAMBDA { return in_register(load<Vector>(from)); };
    const auto partial = [&](const char* from) TUNED_INLINE_LAMBDA { return tail.load(from); };
    const auto fetch_a = [&](auto fetch, const char* a, Index) TUNED_INLINE_LAMBDA {
        TUNED_UNROLL(i, Rows) fetch(a + i * a_row);
    };
    const auto fetch_b = [&](auto fetch, const char* b) TUNED_INLINE_LAMBDA {
        TUNED_UNROLL(j, Columns) fetch(b + j * b_column);
    };
    // Tiles that take turns on the same rows of A share the fetching of the next ones.
    const Index pace = fetching == Fetching::a && run.a_next == 0
                           ? (vector_bytes - 1) / run.count + 1
                           : vector_bytes;
    const char* ahead = nullptr;
    for (Index t = 0; t < run.count; ++t) {
        Cursor at = {run.a + t * run.a_next, run.b + t * run.b_next, vector_bytes, vector_bytes};
        char* c = run.c + t * run.c_next;
        if (fetching == Fetching::a && (t == 0 || run.a_next))
            ahead = at.a + run.prefetch.a * vector_bytes;
        const auto step = [&](int set) TUNED_INLINE_LAMBDA {
            if constexpr (fetching == Fetching::a) {
                asm("" : "+r"(ahead));  // so that its rows share the offsets of a's
                fetch_a(Into<Cache::fetch_to_l1>{}, ahead, 0);
                ahead += pace;
            }
            tile.step(set, at.a, a_row, at.b, b_column, whole);
            at.advance();
        };
        tile.clear();
        if constexpr (fetching == Fetching::any) {
            const Footprint footprint = {fetch_a,          fetch_b, c, Rows, Columns * Math::size,
                                         t + 1 < run.count};
            if (vectors >= sets) take_steps<Cache, sets>(vectors / sets, run, at, footprint, step);
        } else if (vectors >= sets) {
            take_turns<sets>(vectors / sets, step);
        }
        TUNED_UNROLL(set, sets - 1) {
            if (set < vectors % sets) step(set);
        }
        if (rest) {
            if (fetching == Fetching::a) fetch_a(Into<Cache::fetch_to_l1>{}, ahead, 0);
            if (fetching == Fetching::any && run.lookahead) run.lookahead->fetch_step<Cache>();
            tile.step(sets - 1, at.a, a_row, at.b, b_column, partial);
        }
        tile.write(c, run.c_row, run.update);
    }
}

template <class Math, int Rows, int Columns, int sets = dot_sets(Rows * Columns * Math::components)>
void multiply_dot_run(const TileRun& run) {
    // Integers add up to the same in any order.
    if constexpr (sets > 1 && Math::rounds) {
        if (run.sets < sets) return multiply_dot_run<Math, Rows, Columns, sets / 2>(run);
    }
    // Small tiles are for edges, and repay the compiler's time only at the edge of spread rows.
    constexpr bool is_big = Rows * Columns * Math::components >= 8;
    if constexpr (Math::rounds && sets == 1 && (is_big || Rows >= least_spread_rows)) {
        const Prefetch& ahead = run.prefetch;
        if constexpr (is_big) {
            if (!run.lookahead && !run.has_distances)
                return multiply_dots<Math, Rows, Columns, sets, Fetching::none>(run);
        }
        if (!run.lookahead && run.has_distances && !(ahead.b | ahead.l2 | ahead.c))
            return multiply_dots<Math, Rows, Columns, sets, Fetching::a>(run);
    }
    multiply_dots<Math, Rows, Columns, sets, Fetching::any>(run);
}

}  // namespace
}  // namespace tuned
