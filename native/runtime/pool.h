// Runs the parts of a product on the calling thread and a few workers.
#pragma once
#include <cstdint>

namespace tuned {

// Thrown by checkpoint() to unwind a product that must stop.
struct Interrupted {};

// While one lives, checkpoints on this thread ask `interrupted` a few times a second.
// Watches nest, because the answer may come from a signal handler that multiplies.
class InterruptWatch {
   public:
    InterruptWatch(int32_t (*interrupted)(void*), void* context);
    ~InterruptWatch();
    InterruptWatch(const InterruptWatch&) = delete;
    InterruptWatch& operator=(const InterruptWatch&) = delete;
};

// Algorithms call this between blocks, on any thread. It costs a few nanoseconds.
// `work` is about the number of multiply-adds done since the last one.
void checkpoint(int64_t work);

// Calls body(context, part) for each part below `count`, on at most `threads` threads, this one
// included, and returns when all are done. Workers take the caller's rounding mode, and their
// floating-point flags end up raised on the caller. The first exception stops the rest and is
// rethrown here. A part may call this again: that runs serially.
void run_parts(int threads, int64_t count, void (*body)(const void*, int64_t), const void* context);

template <class Body>
void run_parts(int threads, int64_t count, const Body& body) {
    run_parts(
        threads, count,
        [](const void* context, int64_t part) { (*static_cast<const Body*>(context))(part); },
        &body);
}

}  // namespace tuned
