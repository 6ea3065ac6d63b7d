// A step as calls of the engine, each decided like any other product.
#include <optional>

#include "contraction/kernel_tasks.h"
#include "dispatch/consult.h"
#include "dispatch/multiply.h"
#include "runtime/interrupt.h"

namespace tuned {
namespace {

class Products final : public KernelTask {
   public:
    Products(const Pair& pair, const Setting& setting, bool is_whole)
        : pair_(pair), is_decided_late_(is_whole && !setting.is_on_worker) {
        Axes& axes = pair_.axes = merged(pair.axes, setting.is_in_order());
        const auto take_side = [&](const auto& belongs) {
            return take_best(axes, [&](const Axis& axis) { return belongs(axis) * worth(axis); });
        };
        const Axis k = take_side([](const Axis& x) { return x.is_summed(); });
        const Axis m = take_side([](const Axis& x) { return !x.is_summed() && !x.is_in(role_b); });
        const Axis n = take_side([](const Axis& x) { return !x.is_summed() && !x.is_in(role_a); });
        sides = {m, n, k};
        sort_by_reach(axes);
        for (const Axis& axis : std::exchange(axes, {})) {
            const auto [a, b, c] = axis.strides;
            if (axis.is_summed())
                axes.push_back(axis);
            else
                stack_.push_back({axis.size, a, b, c});
        }
        const auto has_dtype = [&](const Member& x) { return x.dtype == setting.dtype; };
        call_.dtype = !is_whole ? summed_as(setting.dtype)
                      : std::all_of(pair.members.begin(), pair.members.end(), has_dtype)
                          ? setting.dtype
                          : held_as(setting.dtype);
        call_.mode = setting.mode == TUNED_MODE_FAST && !is_decided_late_ ? TUNED_MODE_ACCURATE
                                                                          : setting.mode;
        call_.m = m.size;
        call_.n = n.size;
        call_.k = k.size;
        call_.a = matrix(role_a, m, k);
        call_.b = matrix(role_b, k, n);
        call_.c = matrix(role_c, m, n);
        call_.a_storage = storage(role_a);
        call_.b_storage = storage(role_b);
        call_.c_storage = storage(role_c);
        call_.axes = stack_.begin();
        call_.axis_count = int32_t(stack_.size());
        call_.threads = is_whole ? setting.threads : 1;
        if (setting.plan) call_.plan = &plan_.emplace(*setting.plan);
    }

    bool is_one_call() const { return pair_.axes.empty(); }
    bool casts() const {
        return call_.a_storage.is_cast || call_.b_storage.is_cast || call_.c_storage.is_cast;
    }

    void decide(const Setting& setting) {
        const Machine& machine = setting.machine;
        schedules_[0] = consulted(machine, false);
        if (!is_decided_late_ && (setting.may_keep || !is_one_call()))
            schedules_[1] = consulted(machine, true);
        const Schedule& schedule = schedules_[0];
        double each = schedule.nanoseconds;
        if (schedule.path == TUNED_PATH_TINY) {  // which the model does not weigh
            const Tiling& tiling = schedule.tiling;
            const Kernels& kernels = *tiling.kernels;
            const double vectors = tiling.dots
                                       ? call_.m * call_.n * divide_up(call_.k, kernels.lanes)
                                       : call_.m * call_.k * divide_up(call_.n, kernels.lanes);
            each = 2 * vectors * kernels.components * machine.multiply_add;
        }

        double count = 1;
        for (const tuned_axis& axis : stack_) count *= axis.size;
        for (const Role role : all_roles)
            each += count * time_to_reach(machine, role) / call_.threads;
        const double calls = volume_of(pair_.axes);
        const double reloading =
            2 * count * call_.m * call_.n * size_of(call_.dtype) / machine.l2_rate;
        nanoseconds = calls * (each + machine.block_start / 2) + (calls - 1) * reloading;
        work_ = Index(std::min(count * call_.m * call_.n * call_.k + 256, 1e9));
        updates = calls * divide_up(call_.k, std::max<Index>(schedule.tiling.chain, 1));
    }

    void run(char** data, bool keep) const override {
        tuned_call call = call_;
        for_each_place(pair_.axes, places_of(pair_.members, data), keep,
                       [&](const Places& at, bool adds) {
                           call.a.data = at[role_a];
                           call.b.data = at[role_b];
                           call.c.data = at[role_c];
                           call.beta = adds ? one_of(call.dtype) : nullptr;
                           if (is_decided_late_) {
                               multiply_unaided(call);
                           } else {
                               Schedule schedule = schedules_[adds];
                               compute(schedule, call);
                           }
                           checkpoint(work_);
                       });
    }

    void describe(Index times, int threads, std::vector<tuned_step>& steps) const override {
        tuned_step step = {tuned_problem_of(&call_), times * Index(volume_of(pair_.axes)), 1, {}};
        tuned_decide_on(&call_, nullptr, nullptr, &step.decision);
        step.decision.threads = std::max(step.decision.threads, threads);
        steps.push_back(step);
    }

   private:
    // As a side of the matrices. Kernels need one that is contiguous.
    double worth(const Axis& axis) const {
        const auto is_contiguous = [&](Role role) {
            return axis.strides[role] == size_of(pair_.members[role].dtype);
        };
        const int contiguous = int(std::count_if(all_roles, all_roles + 3, is_contiguous));
        return std::log2(axis.size) * (1 + 2 * contiguous);
    }

    // What the engine's model leaves out for one matrix whose elements lie far apart.
    double time_to_reach(const Machine& machine, Role role) const {
        const Member& member = pair_.members[role];
        Axes own = sides;
        sort_as_in(own, role);
        double runs = 1, run = size_of(member.dtype);
        for (auto side = own.rbegin(); side != own.rend(); ++side) {
            if (side->is_in(role)) (side->reach(role) == run ? run : runs) *= side->size;
        }
        if (runs == 1) return 0;
        // A lone element takes a whole cache line, and the hardware prefetches no short run.
        const bool is_lone = run == size_of(member.dtype), is_far = !machine.is_near(member.bytes);
        const double start = machine.run_start / (is_lone ? 8 : 4);
        return runs * (is_lone * cache_line / machine.l2_rate + is_far * start);
    }

    // Its address only tells the decision that the operands are not one matrix.
    tuned_matrix matrix(Role role, const Axis& rows, const Axis& columns) {
        const Index size = size_of(pair_.members[role].dtype);
        const auto stride = [&](const Axis& axis) {
            return axis.size > 1 ? axis.strides[role] : size;
        };
        return {reinterpret_cast<char*>(this) + role, stride(rows), stride(columns)};
    }

    tuned_storage storage(Role role) const {
        const tuned_dtype dtype = pair_.members[role].dtype;
        if (has_same_bits({dtype}, {call_.dtype})) return {};
        return {1, uint8_t(dtype), 0, 0};
    }

    Schedule consulted(const Machine& machine, bool keep) {
        tuned_call call = call_;
        call.beta = keep ? one_of(call.dtype) : nullptr;
        // The call that is then made finds its schedule among the thread's latest.
        Schedule schedule =
            is_decided_late_ ? schedule_of(call) : consult(call, machine, nullptr).schedule;
        if (schedule.path == TUNED_PATH_NUMPY) {
            call_.plan = &default_plan;
            return consulted(machine, keep);
        }
        // A worker may not probe the caches, and a piece is mostly in them.
        if (schedule.if_cached.slowest_load > 0) drop_lookahead(schedule);
        return schedule;
    }

    Pair pair_;                   // with only the axes that the calls are repeated along
    const bool is_decided_late_;  // so that it may scan entries, probe caches and start threads
    ShortList<tuned_axis> stack_;
    std::optional<tuned_plan> plan_;
    tuned_call call_ = {};
    Index work_;             // of a call, as a checkpoint counts it
    Schedule schedules_[2];  // by whether it keeps
};

}  // namespace

std::unique_ptr<KernelTask> as_products(const Pair& pair, const Setting& setting, bool is_whole) {
    if (pair.members[role_a].is_conjugated || pair.members[role_b].is_conjugated) return nullptr;
    auto products = std::make_unique<Products>(pair, setting, is_whole);
    if (!products->is_one_call() && (is_whole || setting.is_in_order())) return nullptr;
    // Real numbers meet complex ones in a way of their own, which must not depend on threads.
    if (products->casts() && (setting.is_on_worker || setting.is_in_order())) return nullptr;
    products->decide(setting);
    return products;
}

const void* one_of(tuned_dtype dtype) {
    static constexpr int8_t one8 = 1;
    static constexpr int16_t one16 = 1;
    static constexpr int32_t one32 = 1;
    static constexpr int64_t one64 = 1;
    static constexpr float singles[] = {1, 0};
    static constexpr double doubles[] = {1, 0};
    static constexpr const void* ones[] = {&one8,   &one8,   &one8,   &one16, &one16,
                                           &one32,  &one32,  &one64,  &one64, singles,
                                           singles, doubles, singles, doubles};
    return ones[dtype];
}

}  // namespace tuned
