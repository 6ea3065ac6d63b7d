// Sums rows in order, each in a lane of its own. It reads 16 bytes of each at a time, which
// shuffles within the halves of a vector turn into steps.
#pragma once
#include "kernels/row.h"
#include "kernels/strided_sweeps.h"

namespace tuned {
namespace {

// Rows that are left over go to the strided sweep, with sums of the type `One`.
template <class Math, class One>
class Turning {
    static constexpr int bytes = least(vector_bytes, 32), side = 16 / Math::size;
    using Narrow = NarrowMath<Math, bytes>;
    using Vector = typename Narrow::Vector;
    static constexpr int lanes = lanes_of<Vector>, groups = turned_rows / lanes;

   public:
    static void sweep(const SweepRun& given) {
        SweepRun run = given;
        do {
            for (Index j = 0; j < run.length; j += turned_rows) {
                SweepRun part = run;
                part.a += j * run.a_along;
                part.b += j * run.b_along;
                part.c += j * Math::size;
                part.length = least<Index>(turned_rows, run.length - j);
                part.count = 1;
                sum_chains(part);
            }
        } while (has_next(run));
    }

   private:
    static TUNED_INLINE void sum_chains(SweepRun& part) {
        for (Index left = part.depth; left > 0; left -= part.chain, part.keep = true) {
            part.depth = least(left, part.chain);
            if (part.length == turned_rows && part.depth >= side)
                sum(part);
            else  // on a copy, so that `part` stays in registers
                sweep_strided_apart<One, false>(SweepRun(part));
            part.a += part.depth * Math::size;
            part.b += part.depth * Math::size;
        }
    }

    static TUNED_INLINE void read(const char* from, Index along, Vector (&steps)[side]) {
        TUNED_UNROLL(i, side) {
            if constexpr (bytes == 16)
                steps[i] = load<Vector>(from + i * along);
            else
                steps[i] = (Vector)Halves<bytes>::read(from + i * along, from + (i + side) * along);
        }
        const auto exchange = [&](auto block, int i) TUNED_INLINE_LAMBDA {
            const Vector x = steps[i], y = steps[i + block()];
            steps[i] = shuffle<Interleave<block(), false>>(x, y);
            steps[i + block()] = shuffle<Interleave<block(), true>>(x, y);
        };
        TUNED_UNROLL(i, side / 2) exchange(std::integral_constant<int, 1>(), 2 * i);
        if constexpr (side == 4) TUNED_UNROLL(i, 2) exchange(std::integral_constant<int, 2>(), i);
    }

    static TUNED_INLINE void sum(const SweepRun& run) {
        const char *a = run.a, *b = run.b;
        char* const c = run.c;
        Vector sums[groups] = {};
        const auto add = [&](Index p, Index first) TUNED_INLINE_LAMBDA {
            TUNED_UNROLL(g, groups) {
                Vector x[side], y[side];
                read(a + p * Math::size + g * lanes * run.a_along, run.a_along, x);
                read(b + p * Math::size + g * lanes * run.b_along, run.b_along, y);
                TUNED_UNROLL(i, side) {
                    if (i >= first) sums[g] = Narrow::multiply_add(x[i], y[i], sums[g]);
                }
            }
        };
        constexpr Index line = cache_line / Math::size;
        Index p = 0;
        for (; p + side <= run.depth; p += side) {
            if (p % line == 0) {
                fetch_each<turned_rows>(a + p * Math::size, run.a_along, run.a_ahead);
                fetch_each<turned_rows>(b + p * Math::size, run.b_along, run.b_ahead);
            }
            add(p, 0);
        }
        // The last steps are read together with some that have been taken.
        if (p < run.depth) add(run.depth - side, p + side - run.depth);
        TUNED_UNROLL(g, groups) {
            store(c + g * bytes, run.keep ? sums[g] + load<Vector>(c + g * bytes) : sums[g]);
        }
    }
};

}  // namespace
}  // namespace tuned
