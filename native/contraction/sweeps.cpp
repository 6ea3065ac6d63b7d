// A step as runs of the sweep kernels, in about the order that its tensors lie in memory.
#include "contraction/kernel_tasks.h"
#include "contraction/sweep_kernels.h"
#include "dispatch/parameters.h"
#include "dispatch/summation.h"
#include "runtime/interrupt.h"

namespace tuned {
namespace {

// What the kernel runs along.
struct Course {
    Axis axis;
    bool is_strided = false;
    Index width = 1;  // see SweepRun
};

class Sweeping final : public KernelTask {
   public:
    // `pair` has the other axes.
    Sweeping(const Pair& pair, const Course& course, const Setting& setting)
        : pair_(pair),
          vector_(course.axis),
          width_(course.width),
          is_strided_(course.is_strided),
          tiles_(*setting.route().kernels),
          size_(size_of(pair.members[role_c].dtype)),
          lanes_(is_strided_ ? 1 : tiles_.lanes * tiles_.size / size_),
          problem_{Index(volume_of(pair.axes) / terms_of(pair.axes)),
                   1,
                   1,
                   Index(terms_of(pair.axes)),
                   setting.dtype,
                   TUNED_LAYOUT_S,
                   TUNED_LAYOUT_S,
                   setting.mode,
                   setting.threads,
                   {},
                   {}} {
        (vector_.is_summed() ? problem_.k : problem_.batch) *= vector_.size / width_;
        problem_.batch *= width_;
        const SweepKernels& kernels = sweep_kernels(setting.route(), pair.members[role_c].dtype);
        const SweepForms& forms = is_strided_ ? kernels.strided : kernels.vectors;
        kernel_ = (vector_.is_summed() ? forms.joined : forms.apart)[!vector_.is_in(role_b)];
        arrange(setting);
        for (const Role role : all_roles) ahead_[role] = distance_ahead(setting.machine, role);
        estimate(setting.machine);
    }

    void run(char** data, bool keep) const override {
        SweepRun run;
        run.width = width_;
        run.a_along = vector_.strides[role_a];
        run.b_along = vector_.strides[role_b];
        run.c_along = vector_.strides[role_c];
        run.a_step = depth_.strides[role_a];
        run.b_step = depth_.strides[role_b];
        run.count = count_.size;
        run.a_next = count_.strides[role_a];
        run.b_next = count_.strides[role_b];
        run.c_next = count_.strides[role_c];
        run.a_ahead = ahead_[role_a];
        run.b_ahead = ahead_[role_b];
        run.c_ahead = ahead_[role_c];
        run.conjugates_a = pair_.members[role_a].is_conjugated;
        run.conjugates_b = pair_.members[role_b].is_conjugated;
        Index work = 0;
        for_each_place(pair_.axes, pair_.places_in(data), keep, [&](const Places& at, bool adds) {
            run.c = at[role_c];
            run.keep = adds;
            for (Index p = 0; p < depth_.size; p += most_depth_) {
                run.depth = std::min(most_depth_, depth_.size - p);
                for (Index j = 0; j < vector_.size; j += most_length_, run.keep = true) {
                    run.length = std::min(most_length_, vector_.size - j);
                    run.a = at[role_a] + p * run.a_step + j * run.a_along;
                    run.b = at[role_b] + p * run.b_step + j * run.b_along;
                    kernel_(run);
                    work += run.count * run.depth * (run.length + lanes_);
                    if (work > 1 << 20) checkpoint(std::exchange(work, 0));
                }
            }
        });
        checkpoint(work);
    }

    void describe(Index times, int threads, std::vector<tuned_step>& steps) const override {
        tuned_decision decision = {};
        decision.problem_class = tuned_classify(&problem_);
        decision.plan = default_plan;
        decision.reason = "";
        decision.path = TUNED_PATH_GATHERED;
        decision.kernels = tiles_.name;
        decision.threads = threads;
        decision.team_size = 1;
        decision.grid = {threads, 1, 1, 1};
        decision.chain = most_depth_;
        decision.slab = problem_.k;
        decision.seconds = nanoseconds / 1e9;
        steps.push_back({problem_, times, 0, decision});
    }

   private:
    bool is_narrow() const { return size_ < tiles_.size; }

    // Of the cache lines that a tensor's elements bring along the vectors, for each element.
    Index bytes_along(Role role) const {
        return std::clamp<Index>(vector_.reach(role), size_, cache_line);
    }

    // Steps that lie apart are as many streams. The hardware follows only a few, and from memory
    // only long ones.
    Index most_streams(const Machine& machine) const {
        const auto is_in_memory = [&](Role role) {
            return depth_.is_in(role) && pair_.members[role].bytes > machine.l3_room();
        };
        const bool are_short =
            vector_.size * size_ < machine.long_stream && (count_.size == 1 || vector_.is_summed());
        return are_short && (is_in_memory(role_a) || is_in_memory(role_b))
                   ? 1
                   : Index(machine.streams) / 2;
    }

    void arrange(const Setting& setting) {
        Axes& axes = pair_.axes;
        sort_by_reach(axes);
        // The nearest, unless it has too few vectors to repay a call.
        const auto take_inner = [&](bool is_summed, double vectors) {
            return take_best(axes, [&](const Axis& axis) {
                const double nearness = double(&axis - axes.begin() + 1) / (1 << 10);
                const double enough = std::min(axis.size * vectors / 2, 8.0);
                return (axis.is_summed() == is_summed) * (enough + nearness);
            });
        };
        const double vectors = std::max<Index>(divide_up(vector_.size, lanes_), 2);
        depth_ = take_inner(true, vectors);
        count_ = take_inner(false, vectors);
        const Index block = sweep_vectors * lanes_;
        most_length_ = vector_.is_summed() ? sweep_chain * block : vector_.size;
        most_depth_ =
            vector_.is_summed() ? sweep_chain / divide_up(vector_.size, block) : sweep_chain;

        const bool has_streams =
            (!vector_.is_summed() && vector_.size > block && vector_.reach() < depth_.reach()) ||
            (count_.size > 1 && count_.reach() < depth_.reach());
        if (has_streams) most_depth_ = std::min(most_depth_, most_streams(setting.machine));
        most_depth_ = setting.is_in_order()
                          ? reproducible_chain
                          : even_block(depth_.size, std::max<Index>(most_depth_, 1));
        // The kernel's own loop must not skip ahead of those around it.
        if (vector_.size > most_length_ ||
            (count_.reach() > depth_.reach() && depth_.size > most_depth_))
            axes.push_back(std::exchange(count_, {1, {}}));
    }

    // Then it has to itself the requests that memory can have on their way.
    bool is_alone_in_memory(const Machine& machine, Role role) const {
        const auto is_there = [&](const Member& x) { return x.bytes > machine.l3_room(); };
        return is_there(pair_.members[role]) &&
               !(is_there(pair_.members[role_a]) && is_there(pair_.members[role_b]));
    }

    // To where the loops will be when they have read about as much as memory needs asking for.
    Index distance_ahead(const Machine& machine, Role role) const {
        if (machine.is_near(pair_.members[role].bytes)) return 0;
        const Index streams = depth_.is_in(role) ? most_depth_ : 1;
        const Index row = vector_.size * bytes_along(role);
        const Index lead =
            Index(machine.stream_ahead) * (is_alone_in_memory(machine, role) ? 2 : 1);
        if (lead == 0) return 0;
        if (row > lead) {
            const Index bytes = vector_.is_summed() ? lead : std::max(lead / streams, lead / 4);
            return bytes / bytes_along(role) * vector_.strides[role];
        }
        const Index turns = divide_up(lead, streams * row);
        if (count_.is_in(role)) return turns * count_.strides[role];
        if (depth_.size > most_depth_) return turns * most_depth_ * depth_.strides[role];
        const auto moves = [&](const Axis& axis) { return axis.is_in(role); };
        const auto next = std::find_if(pair_.axes.rbegin(), pair_.axes.rend(), moves);
        return next == pair_.axes.rend() ? 0 : turns * next->strides[role];
    }

    // What a strided element adds, if the loops take a tensor across the way that it lies.
    double time_across(const Machine& machine, Role role) const {
        const double bytes = pair_.members[role].bytes;
        if (!vector_.is_in(role) || bytes <= machine.l1_room()) return 0;
        Index used = bytes_along(role), nearest = vector_.reach(role);
        const auto note = [&](const Axis& axis) {
            if (axis.is_in(role)) nearest = std::min(nearest, axis.reach(role));
        };
        note(count_);
        std::for_each(pair_.axes.begin(), pair_.axes.end(), note);
        if (depth_.size > most_depth_) note(depth_);
        if (nearest == vector_.reach(role)) return 0;
        if (depth_.is_in(role)) used = std::min(used, depth_.reach(role));
        const Index own = std::min(used, nearest);
        const bool row_stays = vector_.size * most_depth_ * cache_line <= machine.l1_room() &&
                               !machine.crowds(vector_.strides[role]);
        if (count_.is_in(role) && row_stays) used = std::min(used, count_.reach(role));
        // Lines are fetched again, and at first in more streams than the hardware follows.
        const bool waits = vector_.reach(role) > 4 * cache_line && vector_.size > machine.streams &&
                           !machine.is_near(bytes);
        return (used - own) / machine.l2_rate + waits * own * machine.run_start / cache_line;
    }

    double time_for_step(const Machine& machine) const {
        const double vectors = divide_up(vector_.size, lanes_);
        const double waiting = most_depth_ > 8 ? 0.75 * machine.latency : 2 * machine.load;
        const double loads = vectors * tiles_.components * (vector_.is_in(role_b) ? 2 : 1.5);
        if (is_strided_) {
            return std::max(loads * machine.load, waiting) +
                   vector_.is_summed() * machine.tile_start +
                   vectors * (time_across(machine, role_a) + time_across(machine, role_b));
        }
        double fetched = 0;
        for (const Role role : {role_a, role_b}) {
            if (vector_.is_in(role) && pair_.members[role].bytes > machine.l1_room())
                fetched += vector_.size * size_;
        }
        // Narrow loops have no masks, and finish a row one element at a time.
        const double edge =
            is_narrow() ? machine.copy_start + vector_.size % (lanes_ / 2) * 2 * machine.load : 0;
        return std::max({loads * machine.dot_load_near, fetched / machine.l2_rate, waiting}) + edge;
    }

    // Of a chain of steps, and of starting it.
    double time_for_ending(const Machine& machine) const {
        const double start = machine.tile_start / 2;
        const bool is_ragged = vector_.size % lanes_ && !is_narrow();
        if (vector_.is_summed()) {
            return divide_up(vector_.size, most_length_) * (1 + __builtin_ctzll(lanes_ / width_)) *
                       machine.dot_sum +
                   is_ragged * machine.masked_edge + start;
        }
        if (is_strided_)
            return vector_.size * (machine.tile_write / 2 + time_across(machine, role_c)) + start;
        // A partial vector's store overlaps the next row's.
        return (divide_up(vector_.size, lanes_) + 2 * is_ragged) * machine.tile_write +
               is_ragged * machine.masked_edge + start;
    }

    void estimate(const Machine& machine) {
        const double chains = divide_up(depth_.size, most_depth_);
        const double calls = chains * divide_up(vector_.size, most_length_);
        const double each =
            depth_.size * time_for_step(machine) + chains * time_for_ending(machine);
        nanoseconds = volume_of(pair_.axes) * (count_.size * each + calls * machine.copy_start);
        // Narrow sums are exact, however many there are.
        updates = is_narrow() ? 0 : terms_of(pair_.axes) * calls;
    }

    Pair pair_;  // with only the axes that the kernel is repeated along
    const Axis vector_;
    const Index width_;
    const bool is_strided_;
    const Kernels& tiles_;  // of the same kind of number
    const Index size_, lanes_;
    tuned_problem problem_;
    Axis depth_, count_;
    Index most_length_, most_depth_;  // of a run
    Index ahead_[3];                  // by role
    SweepKernel kernel_;
};

bool has_vectors(const Pair& pair, const Axis& axis, Vectors vectors) {
    const Index size = size_of(pair.members[role_c].dtype);
    const auto suits = [&](Index stride) { return stride == 0 || stride == size; };
    return vectors == (axis.is_summed() ? Vectors::summed : Vectors::kept) &&
           (axis.is_in(role_a) || axis.is_in(role_b)) &&
           std::all_of(axis.strides.begin(), axis.strides.end(), suits);
}

// Rows of a few sums fill whole vectors if the steps of the sum follow each other with no gaps.
void lengthen(Course& course, Pair& pair, const Setting& setting) {
    const Axis row = course.axis;
    const Kernels& tiles = *setting.route().kernels;
    if (row.strides[role_c] != tiles.size || 2 * row.size > tiles.lanes || tiles.lanes % row.size)
        return;
    const Axis steps = take_best(pair.axes, [&](const Axis& axis) {
        const auto follows = [&](Role role) {
            return axis.strides[role] == row.size * row.strides[role];
        };
        return axis.is_summed() && follows(role_a) && follows(role_b) &&
               axis.size * row.size > tiles.lanes;
    });
    if (steps.size == 1) return;
    course.axis = {steps.size * row.size, {row.strides[role_a], row.strides[role_b], 0}};
    course.width = row.size;
}

// The nearest in memory, unless it is too short to keep several sums going.
Axis take_strided(Axes& axes, bool may_join) {
    sort_by_reach(axes);
    const double terms = terms_of(axes);
    const Axis taken = take_best(axes, [&](const Axis& axis) {
        const double nearness = double(&axis - axes.begin() + 1) / (1 << 10);
        if (!axis.is_summed()) return std::min<double>(axis.size, sweep_vectors) + nearness;
        return may_join *
               (std::min<double>({double(axis.size), terms / 4, sweep_vectors}) + nearness);
    });
    return taken.size > 1 ? taken : Axis{1, {1, 1, 1}};
}

}  // namespace

std::unique_ptr<KernelTask> as_sweeps(const Pair& given, const Setting& setting, Vectors vectors) {
    const bool joins = vectors == Vectors::summed;
    Pair pair = {merged(given.axes, setting.is_in_order()), given.members};
    const auto is_summed = [](const Axis& axis) { return axis.is_summed(); };
    if (setting.is_in_order() &&
        (joins || std::count_if(pair.axes.begin(), pair.axes.end(), is_summed) > 1))
        return nullptr;
    Course course = {take_best(
        pair.axes, [&](const Axis& axis) { return axis.size * has_vectors(pair, axis, vectors); })};
    Axis& vector = course.axis;
    // An edge of the boxes may be left with a single element along it.
    if (vector.size == 1)
        course = {take_strided(pair.axes, !setting.is_in_order()), true};
    else if (!joins && !setting.is_in_order())
        lengthen(course, pair, setting);
    if (!vector.is_in(role_a)) {
        std::swap(pair.members[role_a], pair.members[role_b]);
        std::swap(vector.strides[role_a], vector.strides[role_b]);
        for (Axis& axis : pair.axes) std::swap(axis.strides[role_a], axis.strides[role_b]);
    }
    return std::make_unique<Sweeping>(pair, course, setting);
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
