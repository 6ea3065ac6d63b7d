// Walks the memory that the next block will need, so that fetching it overlaps this block's work.
// Kernels take a little of it in every step: bursts would hold up their own loads.
#pragma once
#include "kernels/kernels.h"

namespace tuned {

// The real cache. Tests put one that records in its place.
struct Cache {
    static TUNED_INLINE void fetch_to_l1(const char* line) { __builtin_prefetch(line, 0, 3); }
    static TUNED_INLINE void fetch_to_l2(const char* line) { __builtin_prefetch(line, 0, 2); }
};

// One step's share of a lookahead. The count seldom changes, so the loop's end is predicted.
template <class Fetch>
TUNED_INLINE void fetch_share(Fetch fetch, const char*& at, Index count, Index pitch) {
    do {
        fetch(at);
        at += pitch;
        asm("" : "+r"(at));  // or GCC spends two more registers on it
    } while (--count);
}

struct Lookahead {
    // Each step fetches `count` addresses, `pitch` bytes apart, for `steps` steps.
    struct Run {
        const char* at;
        Index steps, count, pitch;
    };
    struct Region {
        Run first;
        Index runs, stride;
    };
    Run run;  // what is left of it; no steps once all is fetched
    Region* region;
    Region regions[4];  // ends with one that has no steps
    bool into_l2;

    TUNED_INLINE void start() {
        region = regions;
        run = region->first;
    }

    // For a kernel that has taken `steps` and got to `at`.
    TUNED_INLINE void advance(Index steps, const char* at) {
        run.at = at;
        if ((run.steps -= steps) > 0) return;
        if (--region->runs > 0)
            region->first.at += region->stride;
        else
            ++region;
        run = region->first;
    }

    // Takes a lone step, if any is left. It is slower than a kernel's own loop.
    template <class Memory>
    TUNED_INLINE void fetch_step() {
        if (run.steps <= 0) return;
        const char* at = run.at;
        const auto fetch = [&](const char* line) __attribute__((always_inline)) {
            into_l2 ? Memory::fetch_to_l2(line) : Memory::fetch_to_l1(line);
        };
        fetch_share(fetch, at, run.count, run.pitch);
        advance(1, at);
    }
};

}  // namespace tuned
