// Kernels for a vector times a matrix of another dtype. Each entry of the matrix is used once, so
// it is cast on its way into a register, and never written down.
#pragma once
#include "kernels/cast_lanes.h"
#include "kernels/casts.h"
#include "kernels/dot.h"

namespace tuned {
namespace {

template <class From, class Real>
class Casting {
    using Math = Arithmetic<Real>;
    using Vector = typename Math::Vector;
    static constexpr Index lanes = Math::lanes, size = sizeof(From);

   public:
    static void by_dots(const CastingRun& run) {
        const Index gap = run.spreads ? run.lines / dot_lines : 0;
        for (Index j = 0; j < gap; ++j) {
            Real entries[lanes];
            Real* const c = reinterpret_cast<Real*>(run.c) + j;
            for (Index l = 0; run.update.keep && l < dot_lines; ++l)
                entries[l] = load<Real>(c + l * gap);
            add_dots(run, j, gap, dot_lines, reinterpret_cast<char*>(entries));
            for (Index l = 0; l < dot_lines; ++l) store(c + l * gap, entries[l]);
        }
        for (Index j = gap * dot_lines; j < run.lines; j += dot_lines)
            add_dots(run, j, 1, least(dot_lines, run.lines - j), run.c + j * sizeof(Real));
    }

    static void by_rows(const CastingRun& shared) {
        CastingRun run = shared;
        for (Index left = run.depth; left > 0; left -= run.chain) {
            run.depth = least(left, run.chain);
            Index j = 0;
            for (; j + row_vectors * lanes <= run.lines; j += row_vectors * lanes)
                add_rows<row_vectors>(run, j);
            for (; j + lanes <= run.lines; j += lanes) add_rows<1>(run, j);
            if (j < run.lines) {
                Vector sums[1][1];
                sum_rows(run, run.lines - lanes, sums[0]);
                write_last(run, sums[0][0], lanes - (run.lines - j), j);
            }
            run.matrix += run.chain * run.stride;
            run.vector += run.chain * sizeof(Real);
            run.update = run.update.continued();
        }
    }

    template <int Channels>
    static void by_pixels(const CastingRun& shared) {
        const CastingRun run = shared;
        Vector weights[Channels];
        TUNED_UNROLL(p, Channels) weights[p] = broadcast(load<Real>(run.vector + p * sizeof(Real)));
        // A load takes four bytes for each pixel, so it must not start too near the end.
        Index j = 0;
        for (; j * Channels + 4 * lanes <= run.lines * Channels; j += lanes) {
            Cache::fetch_to_l1(run.matrix + j * Channels + run.ahead);
            Vector sums[1][1] = {{weigh(run.matrix + j * Channels, weights)}};
            char* const c = run.c + j * sizeof(Real);
            update_tile<Math>(sums, c, c, 0, Edge<Math, false>(0), run.update);
        }
        for (; j < run.lines; j += lanes) {
            char last[4 * lanes] = {};
            for (Index at = 0; at < lanes * Channels; ++at)
                last[at] =
                    run.matrix[least(j + at / Channels, run.lines - 1) * Channels + at % Channels];
            write_last(run, weigh(last, weights), 0, j);
        }
    }

   private:
    static constexpr Index dot_lines = least<Index>(lanes, most_dot_columns), row_vectors = 8;

    static TUNED_INLINE Vector read(const char* from) {
        return cast_lanes<From, Real, lanes>(from);
    }

    // Updates `count` entries with the lines from `first` on, `gap` apart. Spare lanes repeat the
    // last.
    [[gnu::noinline]] static void add_dots(const CastingRun& run, Index first, Index gap,
                                           Index count, char* c) {
        const char* lines[dot_lines];
        TUNED_UNROLL(l, dot_lines)
        lines[l] = run.matrix + (first + least<Index>(l, count - 1) * gap) * run.stride;
        for (Index p = 0; p < run.depth; p += run.chain) {
            Vector totals[1][1] = {{dots(run, lines, p, least(run.depth, p + run.chain))}};
            const Update update = p > 0 ? run.update.continued() : run.update;
            if (count == lanes)
                update_tile<Math>(totals, c, c, 0, Edge<Math, false>(0), update);
            else
                update_tile<Math>(totals, c, c, 0, Edge<Math, true>(count), update);
        }
    }

    static TUNED_INLINE Vector dots(const CastingRun& run, const char* const (&lines)[dot_lines],
                                    Index p, Index end) {
        Vector sums[dot_lines] = {};
        for (; p + lanes <= end; p += lanes) {
            const Vector x = load<Vector>(run.vector + p * sizeof(Real));
            if (p * size % cache_line < lanes * size) {
                TUNED_UNROLL(l, dot_lines) Cache::fetch_to_l1(lines[l] + p * size + run.ahead);
            }
            TUNED_UNROLL(l, dot_lines)
            sums[l] = Math::multiply_add(x, read(lines[l] + p * size), sums[l]);
        }
        if (p < end) {
            // The last vector overlaps the one before, whose lanes are zeroed on both sides.
            using Mask = decltype(Vector{} == Vector{});
            Vector places;
            TUNED_UNROLL(l, lanes) places[l] = Real(l);
            const Mask is_new = places >= Real(lanes - (end - p));
            const auto only_new = [&](Vector x)
                                      TUNED_INLINE_LAMBDA { return (Vector)((Mask)x & is_new); };
            p = end - lanes;
            const Vector x = only_new(load<Vector>(run.vector + p * Index{sizeof(Real)}));
            TUNED_UNROLL(l, dot_lines)
            sums[l] = Math::multiply_add(x, only_new(read(lines[l] + p * size)), sums[l]);
        }
        return sum_each<Math, 1>(sums);
    }

    template <int Vectors>
    static TUNED_INLINE void sum_rows(const CastingRun& run, Index j, Vector (&sums)[Vectors]) {
        TUNED_UNROLL(v, Vectors) sums[v] = Vector{};
        const char* row = run.matrix + j * size;
        for (Index p = 0; p < run.depth; ++p, row += run.stride) {
            const Vector x = broadcast(load<Real>(run.vector + p * sizeof(Real)));
            fetch_lines<Vectors * lanes * size>(Into<Cache::fetch_to_l1>{}, row + run.ahead);
            TUNED_UNROLL(v, Vectors)
            sums[v] = Math::multiply_add(x, read(row + v * lanes * size), sums[v]);
        }
    }

    template <int Vectors>
    static TUNED_INLINE void add_rows(const CastingRun& run, Index j) {
        Vector sums[1][Vectors];
        sum_rows(run, j, sums[0]);
        char* const c = run.c + j * sizeof(Real);
        update_tile<Math>(sums, c, c, 0, Edge<Math, false>(0), run.update);
    }

    // Updates up to a vector of the result from line j on, with these sums from lane `first` on.
    static void write_last(const CastingRun& run, Vector sums, Index first, Index j) {
        const Edge<Math, true> edge(least(lanes, run.lines - j));
        const Vector twice[] = {sums, sums};
        Vector moved[1][1] = {
            {load<Vector>(reinterpret_cast<const char*>(twice) + first * sizeof(Real))}};
        char* const c = run.c + j * sizeof(Real);
        update_tile<Math>(moved, c, c, 0, edge, run.update);
    }

    // Bytes are shuffled only within sixteen, so each four pixels' words are brought there first.
    template <int Channels>
    struct WordsOfFour {
        static constexpr int lane(int l, int) {
            return l / 4 * Channels + least(l % 4, Channels - 1);
        }
    };
    template <int Channels>
    struct PixelToWord {
        static constexpr int lane(int l, int) {
            return l / 16 * 16 + l % 16 / 4 * Channels + l % 4;
        }
    };

    template <int Channels>
    static TUNED_INLINE Vector weigh(const char* pixels, const Vector (&weights)[Channels]) {
        using Words = typename Lanes<int32_t, lanes>::type;
        using Bytes = typename Lanes<uint8_t, 4 * lanes>::type;
        Words words = load<Words>(pixels);
        if constexpr (lanes > 4) words = shuffle<WordsOfFour<Channels>>(words, words);
        words = (Words)shuffle<PixelToWord<Channels>>((Bytes)words, (Bytes)words);
        Vector sum = {};
        TUNED_UNROLL(p, Channels)
        sum = Math::multiply_add(weights[p], words_to<Real>(words >> 8 * p & 255), sum);
        return sum;
    }
};

template <class From, class Real>
constexpr CastingKernels casting_kernels() {
    using Kernel = Casting<From, Real>;
    CastingKernels kernels = {Kernel::by_dots, Kernel::by_rows, {}};
    if constexpr (std::is_same_v<From, uint8_t> && shuffles_bytes) {
        kernels.by_pixels[2] = Kernel::template by_pixels<2>;
        kernels.by_pixels[3] = Kernel::template by_pixels<3>;
        kernels.by_pixels[4] = Kernel::template by_pixels<4>;
    }
    return kernels;
}

}  // namespace
}  // namespace tuned
