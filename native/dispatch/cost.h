// The cost model: how many nanoseconds a machine takes for each ingredient of a product.
#pragma once
#include "dispatch/machine.h"
#include "dispatch/parameters.h"
#include "dispatch/shape.h"

namespace tuned {

// One step on one vector of elements.
double time_to_multiply(const Machine& machine, const Kernels& kernels);

// Whether the rows are few enough for the kernels that read B in long streams.
bool can_stream_b(const Machine& machine, const Shape& shape);

// If both operands lie step by step, a result that fits L2 lets each be read in one stream.
bool can_stream_both(const Machine& machine, const Shape& shape);

// Whether whole rows of an unpacked A would come from beyond L2 for each of several blocks of B.
bool is_a_reread(const Machine& machine, const Shape& shape);

// Of one matrix on one thread, were all its data in the nearer caches.
struct Computing {
    double tiles, pack_a, pack_b, delivery;

    double total() const { return tiles + pack_a + pack_b + delivery; }
};

// `pack` includes whatever the kernels cannot read in place.
Computing time_to_compute(const Machine& machine, const Shape& shape, const Tiling& tiling,
                          Pack pack);

// The model is not exact, so a choice that comes later in order of simplicity must be clearly
// better.
constexpr bool is_clearly_less(double time, double other) { return time < 0.98 * other; }

// What one thread reads and writes beyond its L1.
struct Traffic {
    double bytes;
    double streams;       // runs of memory that it has to start
    double footprint;     // different bytes
    double bytes_on_bus;  // that all the threads under its last-level cache take from memory
};

// For a thread's share of one matrix.
Traffic traffic_of(const Machine& machine, const Shape& whole, const Blocking& blocking, Index m,
                   Index n, Index k);

enum class Level { l2, l3, memory };

// Where a thread's data lies if the product is repeated. `all_bytes` is the footprint of all.
Level level_of(const Machine& machine, double footprint, double all_bytes, Index threads);

// Computing and moving data overlap, but not wholly unless the next block is prefetched.
double time_to_finish(const Machine& machine, double computing, const Traffic& traffic, Level level,
                      bool looks_ahead);

// Starts and collects this many threads once.
double time_to_hand_over(const Machine& machine, Index threads);

}  // namespace tuned
