// A step as runs of the sweep kernels.
#include <cstring>

#include "contraction/sweep_loops.h"
#include "dispatch/parameters.h"
#include "runtime/interrupt.h"

namespace tuned {
namespace {

class Sweeping final : public KernelTask {
   public:
    Sweeping(const Pair& pair, const Setting& setting, Vectors vectors)
        : loops_(pair, setting, vectors), is_in_order_(setting.is_in_order()) {
        nanoseconds = loops_.nanoseconds(setting.machine);
        updates = loops_.updates();
        const double terms = terms_of(pair.axes);
        problem_.batch = Index(volume_of(pair.axes) / terms);
        problem_.m = problem_.n = 1;
        problem_.k = Index(terms);
        problem_.dtype = setting.dtype;
        problem_.layout_a = problem_.layout_b = TUNED_LAYOUT_S;
        problem_.mode = setting.mode;
        problem_.threads = setting.threads;
    }

    void run(char** data, bool keep) const override {
        SweepRun run;
        run.width = loops_.width;
        run.chain = loops_.most_depth;
        run.is_in_order = is_in_order_;
        run.a_along = loops_.vector.strides[role_a];
        run.b_along = loops_.vector.strides[role_b];
        run.c_along = loops_.vector.strides[role_c];
        run.a_step = loops_.depth.strides[role_a];
        run.b_step = loops_.depth.strides[role_b];
        run.count = loops_.count.size;
        run.a_next = loops_.count.strides[role_a];
        run.b_next = loops_.count.strides[role_b];
        run.c_next = loops_.count.strides[role_c];
        run.a_ahead = loops_.ahead[role_a];
        run.b_ahead = loops_.ahead[role_b];
        run.c_ahead = loops_.ahead[role_c];
        run.conjugates_a = loops_.members[role_a].is_conjugated;
        run.conjugates_b = loops_.members[role_b].is_conjugated;
        Index work = 0;
        const auto visit = [&](const Places& at, bool adds) { run_at(at, adds, run, work); };
        for_each_place(loops_.outer, places_of(loops_.members, data), keep, visit);
        checkpoint(work);
    }

    void describe(Index times, int threads, std::vector<tuned_step>& steps) const override {
        tuned_decision decision = {};
        decision.problem_class = tuned_classify(&problem_);
        decision.plan = default_plan;
        decision.reason = "";
        decision.path = TUNED_PATH_GATHERED;
        decision.kernels = loops_.tiles.name;
        decision.threads = threads;
        decision.team_size = 1;
        decision.grid = {threads, 1, 1, 1};
        decision.chain = loops_.most_depth;
        decision.slab = problem_.k;
        decision.seconds = nanoseconds / 1e9;
        steps.push_back({problem_, times, 0, decision});
    }

   private:
    // Adds to `work` what it has done since the last checkpoint.
    void run_at(const Places& at, bool keep, SweepRun& run, Index& work) const {
        const Index depth = loops_.depth.size, length = loops_.vector.size;
        const Index most_depth = loops_.is_turned ? depth : loops_.most_depth;
        run.c = at[role_c];
        run.keep = keep;
        for (Index p = 0; p < depth; p += most_depth) {
            run.depth = std::min(most_depth, depth - p);
            for (Index j = 0; j < length; j += loops_.most_length, run.keep = true) {
                run.length = std::min(loops_.most_length, length - j);
                run.a = at[role_a] + p * run.a_step + j * run.a_along;
                run.b = at[role_b] + p * run.b_step + j * run.b_along;
                if (loops_.is_repeated)
                    run_in_long_rows(run);
                else
                    loops_.kernel(run);
                work += run.count * run.depth * (run.length + loops_.lanes);
                if (work > 1 << 20) checkpoint(std::exchange(work, 0));
            }
        }
    }

    void run_in_long_rows(const SweepRun& rows) const {
        alignas(cache_line) char repeated[most_repeated_bytes];
        SweepRun run = rows;
        const char*& scales = run.a_next ? run.b : run.a;
        for (Index i = 0; i < loops_.lanes; ++i)
            std::memcpy(repeated + i * rows.c_next, scales, rows.c_next);
        scales = repeated;
        run.length *= loops_.lanes;
        run.count /= loops_.lanes;
        for (Index* next : {&run.a_next, &run.b_next, &run.c_next}) *next *= loops_.lanes;
        loops_.kernel(run);
        run.a += run.count * run.a_next;
        run.b += run.count * run.b_next;
        run.c += run.count * run.c_next;
        run.length = rows.count % loops_.lanes * rows.length;
        run.count = 1;
        if (run.length > 0) loops_.kernel(run);
    }

    const SweepLoops loops_;
    const bool is_in_order_;
    tuned_problem problem_ = {};
};

}  // namespace

std::unique_ptr<KernelTask> as_sweeps(const Pair& given, const Setting& setting, Vectors vectors) {
    const Pair pair = {merged(given.axes, setting.is_in_order()), given.members};
    const auto is_summed = [](const Axis& axis) { return axis.is_summed(); };
    if (setting.is_in_order() && (vectors == Vectors::summed ||
                                  std::count_if(pair.axes.begin(), pair.axes.end(), is_summed) > 1))
        return nullptr;
    return std::make_unique<Sweeping>(pair, setting, vectors);
}

std::unique_ptr<KernelTask> as_sweeps(const Pair& pair, const Setting& setting) {
    std::unique_ptr<KernelTask> best;
    const auto weigh = [&](Vectors vectors) {
        auto sweeps = as_sweeps(pair, setting, vectors);
        if (sweeps && (!best || sweeps->nanoseconds < best->nanoseconds)) best = std::move(sweeps);
    };
    Index longest = 0;
    for (const Axis& axis : pair.axes) {
        const Vectors vectors = axis.is_summed() ? Vectors::summed : Vectors::kept;
        if (!has_vectors(pair, axis, vectors)) continue;
        weigh(vectors);
        longest = std::max(longest, axis.size);
    }
    // Short vectors may be slower than single elements, which is worth finding out if many are.
    if (!best ||
        (longest < 2 * sweep_vectors && best->nanoseconds > setting.machine.trial_time / 2))
        weigh(Vectors::none);
    return best;
}

}  // namespace tuned
