// The loop over k of every microkernel, and the prefetching that goes on inside it.
#pragma once
#include "kernels/lookahead.h"
#include "kernels/simd.h"

namespace tuned {
namespace {

template <void (&Fetch)(const char*)>
struct Into {
    TUNED_INLINE void operator()(const char* line) const { Fetch(line); }
};

template <int Bytes, class Fetch>
TUNED_INLINE void fetch_lines(Fetch fetch, const char* from) {
    TUNED_UNROLL(line, (Bytes + cache_line - 1) / cache_line) fetch(from + line * cache_line);
}

template <class Fetch>
TUNED_INLINE void fetch_rows(Fetch fetch, const char* first, Index stride, int rows, int bytes) {
#pragma GCC unroll 1
    for (int i = 0; i < rows; ++i, first += stride) {
        TUNED_UNROLL(line, (bytes + cache_line - 1) / cache_line) fetch(first + line * cache_line);
        fetch(first + bytes - 1);  // rows seldom start on a line
    }
}

// Where a tile's next step reads.
struct Cursor {
    const char *a, *b;
    const Index a_step, b_step;

    TUNED_INLINE void advance() {
        a += a_step;
        b += b_step;
    }
};

// The memory of one tile: how to fetch one step of each operand, and its rows of C.
template <class FetchA, class FetchB>
struct Footprint {
    const FetchA& fetch_a;
    const FetchB& fetch_b;
    const char* c;
    int rows, row_bytes;
    bool is_followed;  // by another tile of the run
};

template <class FetchA, class FetchB>
Footprint(FetchA, FetchB, char*, int, int, bool) -> Footprint<FetchA, FetchB>;

// Calls step(set) for each set, `turns` times over. There is at least one.
template <int Sets, class Step>
TUNED_INLINE void take_turns(Index turns, const Step& step) {
    do {
        TUNED_UNROLL(set, Sets) step(set);
    } while (--turns);
}

// Takes turns for as long as the lookahead lasts, and returns how many are left.
template <class Memory, int Sets, class Step>
TUNED_INLINE Index look_ahead(Index turns, Lookahead& lookahead, const Step& step) {
    while (turns > 0 && lookahead.run.steps > 0) {
        Lookahead::Run run = lookahead.run;
        const Index stretch = least<Index>(turns, uint64_t(run.steps + Sets - 1) / Sets);
        Index left = stretch;
        do {
            TUNED_UNROLL(set, Sets) {
                fetch_share(Into<Memory::fetch_to_l1>{}, run.at, run.count, run.pitch);
                step(set);
            }
        } while (--left);
        lookahead.advance(stretch * Sets, run.at);
        turns -= stretch;
    }
    return turns;
}

// Takes `turns` turns, and prefetches in phases. C goes to L2 at the
// start, and to L1 `c` steps before the end. The L2 prefetches of A and B move on to the next
// tile's panels `l2` steps before it.
template <class Memory, int Sets, class Tile, class Step>
TUNED_INLINE void take_steps(Index turns, const TileRun& run, Cursor& at, const Tile& tile,
                             const Step& step) {
    if (__builtin_expect(!run.has_distances, 1)) {
        if (run.lookahead) turns = look_ahead<Memory, Sets>(turns, *run.lookahead, step);
        if (turns > 0) take_turns<Sets>(turns, step);
        return;
    }
    constexpr Into<Memory::fetch_to_l1> to_l1;
    constexpr Into<Memory::fetch_to_l2> to_l2;
    const Prefetch ahead = run.prefetch;
    const bool each_step = ahead.a || ahead.b || ahead.l2 || run.lookahead;
    const Index c_turns = (ahead.c + Sets - 1) / Sets, l2_turns = ahead.l2 / Sets;
    const bool has_phases = turns > c_turns && turns > l2_turns;
    const Index c_due = has_phases && c_turns ? turns - c_turns : -1;
    const Index panels_due = has_phases && l2_turns ? turns - l2_turns : -1;
    const Index a_near = ahead.a * at.a_step, b_near = ahead.b * at.b_step;
    Index a_far = ahead.l2 * at.a_step, b_far = ahead.l2 * at.b_step;
    const char* next_a = tile.is_followed ? at.a + run.a_next : run.a_after;
    const char* next_b = tile.is_followed ? at.b + run.b_next : run.b_after;
    Index steps = 0;
    const auto turn = [&]() TUNED_INLINE_LAMBDA {
        TUNED_UNROLL(set, Sets) {
            if (each_step) {
                if (a_near) tile.fetch_a(to_l1, at.a + a_near, steps);
                if (b_near) tile.fetch_b(to_l1, at.b + b_near);
                if (ahead.l2) {
                    tile.fetch_a(to_l2, at.a + a_far, steps);
                    tile.fetch_b(to_l2, at.b + b_far);
                }
                if (run.lookahead) run.lookahead->fetch_step<Memory>();
                ++steps;
            }
            step(set);
        }
    };
    if (c_due >= 0) fetch_rows(to_l2, tile.c, run.c_row, tile.rows, tile.row_bytes);
    for (Index done = 0, end; done < turns; done = end) {
        if (done == c_due) fetch_rows(to_l1, tile.c, run.c_row, tile.rows, tile.row_bytes);
        if (done == panels_due) {
            a_far = next_a - at.a;
            b_far = next_b - at.b;
        }
        end = least(c_due > done ? c_due : turns, panels_due > done ? panels_due : turns);
        Index left = end - done;
        do turn();
        while (--left);
    }
}

}  // namespace
}  // namespace tuned
