// Runs a call as its schedule says.
#include "dispatch/multiply.h"

#include <cstring>
#include <new>
#include <optional>

#include "algorithms/algorithms.h"
#include "algorithms/balance.h"
#include "algorithms/driver.h"
#include "algorithms/sums.h"
#include "algorithms/tiler.h"
#include "dispatch/real_parts.h"
#include "dispatch/recall.h"
#include "runtime/cache_probe.h"
#include "runtime/openblas_hush.h"
#include "runtime/recent_reads.h"

namespace tuned {
namespace {

// What consult() would come to, without asking for the thread limit or the profile.
[[gnu::flatten]] bool multiply_tiny(const tuned_call& call) {
    if (!is_tiny(call) || (call.plan ? !is_plain(*call.plan) : may_have_entry(call))) return false;
    if (code_of(call.a_storage) | code_of(call.b_storage) | code_of(call.c_storage)) return false;
    const Product product = product_of(call);
    Schedule schedule;
    if (!decide_tiny(call, product, host.isa, schedule)) return false;
    const Tiling& tiling = schedule.tiling;
    if (tiling.dots || has_contiguous_rows(product.b, product.n, tiling.kernels->size)) {
        Tiler(tiling, product, in_place(product.a, tiling.mr),
              in_place(product.b.transposed(), tiling.nr), nullptr)
            .cover();
    } else {
        multiply_small(schedule, product);
    }
    return true;
}

// Leaves a short product to the caller while the workers sleep. The slabs stay, and so the bits.
void keep_to_one_thread_if_short(Schedule& schedule) {
    if (schedule.threads() == 1 || threads_worth_waking(schedule.threads(), schedule.is_short) > 1)
        return;
    schedule.grid = one_thread;
}

// This looks at the calling thread's own share of the bigger operand, as the rest may lie in other
// cores' caches.
bool is_cold(const Schedule& schedule, const Work& work) {
    const Product& product = work.product;
    const Ways& threads = schedule.grid.threads;
    const tuned_axis outer = work.stack.axis_count ? work.stack.axes[0] : tuned_axis{1, 0, 0, 0};
    const auto count = [&](Index stride) {
        return stride ? divide_up(outer.size, threads.stack) : 1;
    };
    const bool is_a = product.m * count(outer.a_stride) >= product.n * count(outer.b_stride);
    const Matrix lines = is_a ? product.a : product.b.transposed();
    if (const uint64_t most = schedule.if_cached.recent_bytes) {
        static thread_local RecentReads recent;
        const Index entries = work.stack.size * (product.m + product.n) * product.k;
        return recent.note(lines.data, entries * schedule.route->size) > most;
    }
    // Of woven lines, only every second has an address of its own.
    const Index unit = 1 + (is_a ? schedule.a() : schedule.b()).is_woven;
    const int64_t strides[] = {is_a ? outer.a_stride : outer.b_stride, unit * lines.row,
                               lines.column};
    const int64_t sizes[] = {count(strides[0]),
                             is_a ? divide_up(product.m, unit * threads.rows)
                                  : divide_up(product.n, unit * threads.columns),
                             divide_up(product.k, threads.depth)};
    // A cache favours lines that are read twice, so each probe must take new ones.
    static thread_local uint32_t probes = 0;
    const uint32_t seed = ++probes * 0x9e3779b9;
    return comes_from_memory(lines.data, 3, sizes, strides, seed, schedule.if_cached.slowest_load);
}

// Returns false, with nothing written, if the entries turn out not to suit it.
bool multiply_fast(const Schedule& schedule, const Product& product) {
    const Kernels& kernels = *schedule.route->kernels;
    if (kernels.rounds) return multiply_balanced(schedule, product);
    multiply_exactly(schedule, product);
    return true;
}

void carry_out(Schedule& schedule, const tuned_call& call) {
    keep_to_one_thread_if_short(schedule);
    std::optional<OpenBlasHush> hush;
    if (schedule.threads() > 1) hush.emplace();
    if (schedule.may_narrow) {
        schedule =
            consult_after_scan(call, Machine(host, installed_coefficients()), schedule).schedule;
        keep_to_one_thread_if_short(schedule);
    }
    compute(schedule, call);
}

// Not inlined, so that other products do not pay for its room on a thread's stack.
[[gnu::noinline]] void carry_out_in_parts(Schedule& schedule, const tuned_call& call) {
    const RealParts parts(call);
    carry_out(schedule, parts.call());
    parts.spread_nans(*schedule.route->casts);
}

void carry_out_whole(Schedule& schedule, const tuned_call& call) {
    (schedule.conversions.is_in_parts ? carry_out_in_parts : carry_out)(schedule, call);
}

tuned_status multiply(const tuned_call& call) {
    Schedule schedule = schedule_of(call);
    if (schedule.path == TUNED_PATH_NUMPY) return TUNED_USE_NUMPY;
    const InterruptWatch watch(call.interrupted, call.context);
    carry_out_whole(schedule, call);
    return TUNED_DONE;
}

}  // namespace

Schedule schedule_of(const tuned_call& call) {
    static thread_local RecentSchedules recent;
    return recent.of(call);
}

void drop_lookahead(Schedule& schedule) {
    schedule.if_cached.slowest_load = 0;
    schedule.tiling.burst = 0;
    schedule.blocking.mc = schedule.if_cached.mc;
    schedule.blocking.nc = schedule.if_cached.nc;
}

void compute(Schedule& schedule, const tuned_call& call) {
    Work work(call);
    turn(work, schedule);
    switch (schedule.path) {
        case TUNED_PATH_TINY:
            multiply_small(schedule, work.product);
            break;
        case TUNED_PATH_EMPTY:
            if (work.is_empty()) break;
            work.stack.for_each_product(
                work.product, [&](const Product& one) { scale_result(schedule, 1, one); });
            break;
        case TUNED_PATH_FAST:
            work.stack.for_each_product(work.product, [&](const Product& one) {
                if (multiply_fast(schedule, one)) return;
                // NumPy cannot take it, as the rest of the stack may be written already.
                multiply_unaided(accurate_call(call, schedule.transposes ? one.transposed() : one));
            });
            break;
        default:
            // Prefetching doubles the speed from memory, but only costs time from a cache.
            if (schedule.may_be_cold() && !is_cold(schedule, work)) drop_lookahead(schedule);
            multiply_in_teams(schedule, work.stack, work.product);
    }
}

void multiply_unaided(tuned_call call) {
    if (multiply_tiny(call)) return;
    Schedule schedule = schedule_of(call);
    if (schedule.path != TUNED_PATH_NUMPY) return carry_out_whole(schedule, call);
    call.plan = &default_plan;
    multiply_unaided(call);
}

}  // namespace tuned

tuned_status tuned_multiply(const tuned_call* call) try {
    using namespace tuned;
    if (call->plan && !is_valid(*call->plan)) return TUNED_INVALID_PLAN;
    return multiply_tiny(*call) ? TUNED_DONE : multiply(with_thread_limit(*call));
} catch (const tuned::Interrupted&) {
    return TUNED_INTERRUPTED;
} catch (const std::bad_alloc&) {
    return TUNED_NO_MEMORY;
}

int32_t tuned_comes_from_memory(const char* data, int32_t axes, const int64_t* sizes,
                                const int64_t* strides, uint32_t seed) {
    using namespace tuned;
    const Machine machine(host, installed_coefficients());
    return comes_from_memory(data, axes, sizes, strides, seed, machine.cold_load);
}
