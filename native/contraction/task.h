// A contraction is analysed once, into a tree of tasks that hold no address and never change.
#pragma once
#include <memory>

#include "contraction/axes.h"
#include "dispatch/machine.h"
#include "dispatch/routes.h"

namespace tuned {

class Task {
   public:
    virtual ~Task() = default;

    // `data` has the address of each tensor, by its slot, and is this thread's own.
    // Adds to the task's result if `keep`.
    virtual void run(char** data, bool keep) const = 0;

    // Adds its steps to a list, for when it runs this many times on so many threads.
    virtual void describe(Index times, int threads, std::vector<tuned_step>& steps) const = 0;

    double nanoseconds = 0;  // by the cost model
};

using TaskPointer = std::unique_ptr<const Task>;

// What a task is planned for.
struct Setting {
    const Machine& machine;
    tuned_dtype dtype;  // of the whole contraction
    tuned_mode mode;
    const tuned_plan* plan;  // or null
    int slots;
    int threads;
    bool is_on_worker = false;
    bool may_keep = false;
    double repeats = 1;  // in one contraction, which makes more of a search worthwhile

    // The bytes of the last-level cache that are each thread's, were it no smaller than L2.
    double own_room() const { return std::max(machine.l3_room() / threads, machine.l2_room()); }

    const Route& route() const { return plain_route(dtype, mode, machine.host.isa); }

    bool is_in_order() const { return mode == TUNED_MODE_REPRODUCIBLE && dtype >= TUNED_FLOAT16; }
};

// One of a step's tensors.
struct Member {
    int slot;
    tuned_dtype dtype;
    bool is_conjugated = false;
    double bytes = 0;  // in the caches, of the whole tensor that this may be a piece of
};

// c = the sum of a * b over the axes that c lacks.
struct Pair {
    Axes axes;
    std::array<Member, 3> members;  // by role
};

inline Places places_of(const std::array<Member, 3>& members, char* const* data) {
    return {data[members[role_a].slot], data[members[role_b].slot], data[members[role_c].slot]};
}

// The dtype of the kernels that sum this one.
constexpr tuned_dtype summed_as(tuned_dtype dtype) {
    return dtype == TUNED_FLOAT16 ? TUNED_FLOAT32 : dtype < TUNED_INT32 ? TUNED_INT32 : dtype;
}

// The dtype of temporaries. float16 is rounded only at the end.
constexpr tuned_dtype held_as(tuned_dtype dtype) {
    return dtype == TUNED_FLOAT16 ? TUNED_FLOAT32 : dtype;
}

// The number 1 in held_as(dtype).
const void* one_of(tuned_dtype dtype);

}  // namespace tuned
