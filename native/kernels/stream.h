// The kernel for a few rows over a B that is read once. It takes one chain, from rows of B that lie
// far apart. The next chain continues them, so memory sees a few long streams, which it serves
// best.
#pragma once
#include "kernels/tile.h"

namespace tuned {
namespace {

template <class Math, int Rows>
class Streamer {
    static constexpr int real_rows = Rows * Math::components;
    static constexpr int vectors = real_rows <= 2 ? 4 : 2, bytes = vectors * vector_bytes;
    // Rows that the registers cannot hold take a second pass, while B's piece is still in L1.
    static constexpr int upper = (real_rows + 1) * vectors < register_count ? Rows : (Rows + 1) / 2;
    static constexpr Index factor_row = streamed_depth * Math::size;

   public:
    static void multiply(const StreamRun& shared) {
        const StreamRun run = shared;  // a copy, which the stores cannot alias
        // A's entries lie as far apart as B's rows, and would crowd a few sets of the cache.
        alignas(cache_line) char factors[Rows * factor_row];
        for (Index p = 0; p < run.depth; ++p) {
            TUNED_UNROLL(i, Rows) {
                __builtin_memcpy(factors + i * factor_row + p * Math::size, run.a.at(i, p).data,
                                 Math::size);
            }
        }
        const Index line = run.columns * Math::size;
        const bool is_usual = run.depth == streamed_depth && run.earlier && !run.is_last;
        if (line < bytes) {
            for (Index at = 0; at < line; at += vector_bytes)
                add_columns<1, Way::ragged>(run, factors, at, at,
                                            least<Index>(line - at, vector_bytes) / Math::size);
        } else if (!is_usual) {
            add_line<Way::any>(run, factors, line);
        } else if (always_fetches || run.ahead) {
            add_line<Way::fetching>(run, factors, line);
        } else if constexpr (!always_fetches) {
            add_line<Way::plain>(run, factors, line);
        }
    }

   private:
    static_assert(bytes <= streamed_margin);

    // Two rows leave the hardware time to prefetch from a cache by itself.
    static constexpr bool always_fetches = Rows > 2;

    // The first two are for a whole chain between two others. They have no branches, so that more
    // of their loads are on their way at once.
    enum class Way { plain, fetching, any, ragged };

    // The last tile ends where the line does, as masked loads from memory are slow. It repeats some
    // columns, so its sums have a slot of their own.
    template <Way way>
    static TUNED_INLINE void add_line(const StreamRun& run, const char* factors, Index line) {
        for (Index slot = 0; slot < line; slot += bytes)
            add_columns<vectors, way>(run, factors, least(slot, line - bytes), slot, Math::lanes);
    }

    template <int Vectors, Way way>
    static TUNED_INLINE void add_columns(const StreamRun& run, const char* factors, Index at,
                                         Index slot, Index columns) {
        if (real_rows * (streamed_depth + vectors) + vectors > register_count)
            asm("" : "+r"(factors));  // or they are all spilled as whole vectors
        add_tile<0, upper, Vectors, way>(run, factors, at, slot, columns);
        if constexpr (upper < Rows)
            add_tile<upper, Rows - upper, Vectors, way>(run, factors, at, slot, columns);
    }

    template <int First, int Height, int Vectors, Way way>
    static TUNED_INLINE void add_tile(const StreamRun& run, const char* factors, Index at,
                                      Index slot, Index columns) {
        constexpr bool is_usual = way == Way::plain || way == Way::fetching;
        constexpr Into<Cache::fetch_to_l1> fetch;
        const Index ahead = at < run.turn ? run.ahead : run.beyond;
        const char* b = run.b + at;
        Tile<Math, Height, Vectors, way == Way::ragged> tile(columns);
        tile.clear();
        // Unrolled, each load instruction follows one stream, which the hardware recognises.
        TUNED_UNROLL(p, streamed_depth) {
            if (First == 0 && (is_usual ? way == Way::fetching : always_fetches || ahead))
                fetch_lines<Vectors * vector_bytes>(fetch, b + ahead);
            tile.step(factors + First * factor_row + p * Math::size, factor_row, b);
            if (!is_usual && p + 1 == run.depth) break;
            b += run.b_step;
            asm("" : "+r"(b));  // or GCC keeps every address, on the stack
        }
        char* const sums = run.sums + First * run.sums_row;
        if constexpr (is_usual)
            return tile.write(sums + slot, run.sums_row, {nullptr, nullptr, true});
        tile.join_components();
        if (run.earlier) tile.add(run.earlier + First * run.earlier_row + slot, run.earlier_row);
        if (run.sums_ahead) {
            const char* coming = sums + at + run.sums_ahead;
            TUNED_UNROLL(i, Height) {
                fetch_lines<Vectors * vector_bytes>(fetch, coming);
                coming += run.sums_row;
            }
        }
        tile.write_joined(sums + (run.is_last ? at : slot), run.sums_row, {});
    }
};

}  // namespace
}  // namespace tuned
