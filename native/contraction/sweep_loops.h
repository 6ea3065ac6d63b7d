// The loops of a step that runs in the sweep kernels, in about the order that it lies in memory.
#pragma once
#include "contraction/kernel_tasks.h"
#include "contraction/sweep_kernels.h"

namespace tuned {

constexpr Index most_repeated_bytes = 2048;  // of the copies of a row, which are on the stack

// Whether the axis is of that kind, and suits the vectors.
bool has_vectors(const Pair& pair, const Axis& axis, Vectors vectors);

class SweepLoops {
   public:
    // The axes are merged. Runs along single elements if none suits the vectors.
    SweepLoops(const Pair& pair, const Setting& setting, Vectors vectors);

    // In the nearer caches.
    double nanoseconds(const Machine& machine) const;

    // As in a KernelTask.
    double updates() const;

    // The operands are swapped if only b has `vector`.
    std::array<Member, 3> members;
    Axes outer;                     // that the kernel is repeated along
    Axis count, depth, vector;      // the kernel's own, from the outside in
    Index most_depth, most_length;  // of a chain of steps, and of a run
    Index width = 1;                // see SweepRun
    Index ahead[3];                 // by role
    const Kernels& tiles;           // of the same kind of number
    const Index size;               // of an element
    Index lanes;                    // 1 if it is strided
    bool is_strided;                // whether it takes one element at a time
    bool takes_turns;               // see least_steps_in_turns
    bool is_turned;                 // see SweepKernels
    bool is_repeated;               // whether one row scales all, and is repeated to fill vectors
    SweepKernel kernel;

   private:
    bool is_narrow() const { return size < tiles.size; }

    // Of the cache lines that a tensor's elements bring along the vectors, for each element.
    Index bytes_along(Role role) const {
        return std::clamp<Index>(vector.reach(role), size, cache_line);
    }

    void lengthen();
    void arrange(const Setting& setting);
    bool suits_turning(const Machine& machine) const;
    bool suits_repeating() const;
    Index most_streams(const Machine& machine) const;
    bool is_alone_in_memory(const Machine& machine, Role role) const;
    Index distance_ahead(const Machine& machine, Role role) const;

    double calls() const;
    double time_across(const Machine& machine, Role role) const;
    double time_for_step(const Machine& machine) const;
    double time_for_ending(const Machine& machine) const;
};

}  // namespace tuned
