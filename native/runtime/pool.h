// Runs the parts of a product on the calling thread and a few workers.
#pragma once
#include <cstdint>

#include "runtime/interrupt.h"

namespace tuned {

// What to pass to run_parts for a product that one thread would finish in about `nanoseconds`:
// `threads`, or 1 if it is a lone short one that would be over before a worker woke. The answer
// depends on timing, so it must not decide how the product is cut into parts.
int threads_worth_waking(int threads, int64_t nanoseconds);

// Calls body(context, part) for each part below `count`, on at most `threads` threads, this one
// included, and returns when all are done. Workers take the caller's rounding mode, and their
// floating-point flags end up raised on the caller. The first exception stops the rest and is
// rethrown here. A part that shares the product with workers may call this again: that runs
// serially.
void run_parts(int threads, int64_t count, void (*body)(const void*, int64_t), const void* context);

template <class Body>
void run_parts(int threads, int64_t count, const Body& body) {
    run_parts(
        threads, count,
        [](const void* context, int64_t part) { (*static_cast<const Body*>(context))(part); },
        &body);
}

}  // namespace tuned
