// Reports a call's schedule, and the plan that would lead to it.
#include <new>

#include "algorithms/balance.h"
#include "dispatch/consult.h"
#include "dispatch/trust.h"
#include "runtime/host.h"

namespace tuned {
namespace {

void describe_blocks(const Schedule& schedule, tuned_plan& plan) {
    const Tiling& tiling = schedule.tiling;
    const Blocking& blocking = schedule.blocking;
    plan.mr = int32_t(tiling.mr);
    plan.nr = int32_t(tiling.nr);
    plan.mc = int32_t(blocking.mc);
    plan.kc = int32_t(blocking.kc);
    plan.nc = int32_t(blocking.nc);
    plan.prefetch_a = tiling.prefetch.a;
    plan.prefetch_b = tiling.prefetch.b;
    plan.prefetch_l2 = tiling.prefetch.l2;
    plan.prefetch_c = tiling.prefetch.c;
    plan.prefetch_next = int32_t(tiling.burst);
    plan.prefetch_into = tiling.into_l2;
    plan.prefetch_when = schedule.may_be_cold();
    if (schedule.algorithm != TUNED_ALGORITHM_DIRECT) return;
    plan.form = schedule.form;
    plan.pack = blocking.pack_a * pack_a + blocking.pack_b * pack_b;
}

// A value for each parameter that the path reads, and whatever else of `given` led to the path.
tuned_plan plan_of(const Schedule& schedule, const tuned_plan& given, tuned_dtype dtype) {
    tuned_plan plan = default_plan;
    plan.algorithm = schedule.algorithm;
    if (schedule.path <= TUNED_PATH_TINY) return plan;
    plan.thread_work = given.thread_work;
    plan.split = given.split;
    if (schedule.threads() > 1) {
        plan.split = schedule.grid.split;
        plan.parts = int32_t(schedule.grid.spare);
    }
    if (may_narrow(dtype)) plan.narrow_from = int32_t(schedule.narrow_from);
    plan.strassen_cutoff = given.strassen_cutoff;
    plan.strassen_depth = given.strassen_depth;
    plan.paired = given.paired;

    if (schedule.path == TUNED_PATH_FAST) {
        plan.kc = int32_t(schedule.blocking.kc);
        plan.nc = int32_t(schedule.blocking.nc);
        plan.strassen_cutoff = int32_t(schedule.fast.cutoff);
        plan.strassen_depth = schedule.fast.levels;
        plan.paired = int32_t(schedule.fast.paired);
    } else if (schedule.path == TUNED_PATH_GATHERED) {
        if (!is_plain(given)) plan.prefetch_next = 0;  // or a tiny product would take its own path
    } else if (is_blocked(schedule.algorithm)) {
        describe_blocks(schedule, plan);
    } else if (schedule.algorithm == TUNED_ALGORITHM_TILED) {
        plan.tile = int32_t(schedule.classic.tile);
    } else if (schedule.algorithm == TUNED_ALGORITHM_RECURSIVE) {
        plan.cutoff = int32_t(schedule.classic.cutoff);
        plan.leaf = int32_t(schedule.classic.leaf);
    }
    return plan;
}

tuned_decision report(const tuned_problem& problem, const Found& found) {
    tuned_decision decision = {};
    decision.problem_class = tuned_classify(&problem);
    decision.source = found.source;
    decision.exact = found.exact;
    decision.plan = found.plan;
    decision.reason = found.reason;
    decision.kernels = "";
    return decision;
}

tuned_decision report(const tuned_call& call, const Decision& made) {
    const Schedule& schedule = made.schedule;
    tuned_decision decision = report(tuned_problem_of(&call), made.found);
    decision.plan = plan_of(schedule, made.found.plan, call.dtype);
    decision.path = schedule.path;
    if (schedule.path == TUNED_PATH_NUMPY) return decision;
    decision.kernels = schedule.route->kernels->name;
    decision.threads = schedule.threads();
    decision.team_size = schedule.grid.team_size;
    decision.grid = schedule.grid.threads;
    decision.transposes = schedule.transposes;
    decision.mirrors = schedule.mirror != Mirror::never;
    decision.chain = std::min(schedule.tiling.chain, call.k);
    decision.slab = std::min(schedule.slab, call.k);
    if (schedule.path == TUNED_PATH_GATHERED) {
        decision.lead = schedule.gathering.ahead;
    } else if (schedule.path == TUNED_PATH_BLOCKED) {
        decision.lead = schedule.tiling.stream_ahead;
        if (schedule.if_cached.recent_bytes == 0)
            decision.cold_load = schedule.if_cached.slowest_load;
    }
    decision.seconds = schedule.nanoseconds / 1e9;
    return decision;
}

// Fast mode judges each matrix of a stack apart. This goes by the first.
Decision consult_after_survey(const tuned_call& call, const Machine& machine,
                              const Decision& fast) {
    Work work(call);
    const tuned_call accurate = accurate_call(call, work.product);
    turn(work, fast.schedule);
    return suits_balancing(fast.schedule, work.product) ? fast
                                                        : consult(accurate, machine, nullptr);
}

}  // namespace
}  // namespace tuned

tuned_decision tuned_look_up(const tuned_problem* problem) {
    return tuned::report(*problem, tuned::trusted_plan(*problem, tuned::host));
}

tuned_status tuned_decide(const tuned_call* given, tuned_decision* decision) try {
    using namespace tuned;
    if (given->plan && !is_valid(*given->plan)) return TUNED_INVALID_PLAN;
    const tuned_call call = with_thread_limit(*given);
    const Machine machine(host, installed_coefficients());
    Decision made = consult(call, machine, nullptr);
    if (made.schedule.may_narrow) made = consult_after_scan(call, machine, made.schedule);
    if (made.schedule.path == TUNED_PATH_FAST && made.schedule.route->kernels->rounds)
        made = consult_after_survey(call, machine, made);
    *decision = report(call, made);
    return TUNED_DONE;
} catch (const std::bad_alloc&) {
    return TUNED_NO_MEMORY;
}

tuned_status tuned_decide_on(const tuned_call* given, const tuned_host* on, const double* values,
                             tuned_decision* decision) {
    using namespace tuned;
    const Coefficients coefficients = values ? coefficients_from(values) : installed_coefficients();
    if ((given->plan && !is_valid(*given->plan)) || !is_valid(coefficients))
        return TUNED_INVALID_PLAN;
    const tuned_call call = with_thread_limit(*given);
    *decision = report(call, consult(call, Machine(on ? *on : host, coefficients), nullptr));
    return TUNED_DONE;
}

tuned_status tuned_decide_as_entry(const tuned_call* given, const tuned_host* on,
                                   const double* values, tuned_decision* decision) {
    using namespace tuned;
    const tuned_status status = tuned_decide_on(given, on, values, decision);
    if (status != TUNED_DONE || !leaves_to_default_mode(*given, decision->path)) return status;
    tuned_call call = *given;
    call.mode = TUNED_MODE_ACCURATE;
    call.plan = &default_plan;
    return tuned_decide_on(&call, on, values, decision);
}
