// Products that are steps of something bigger. They throw, and are watched by its InterruptWatch.
#pragma once
#include "algorithms/schedule.h"

namespace tuned {

// From the thread's latest if it is among them. The call gives its thread limit. Not on a worker.
Schedule schedule_of(const tuned_call& call);

// Like tuned_multiply, but takes the default plan in place of NumPy. Not on a worker.
void multiply_unaided(tuned_call call);

// Runs a call by a schedule that was decided for its like. Unless it probes, any thread may.
void compute(Schedule& schedule, const tuned_call& call);

// Takes the blocks for operands that are in the caches, so that nothing is left to probe.
void drop_lookahead(Schedule& schedule);

}  // namespace tuned
