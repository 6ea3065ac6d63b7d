#include "contraction/step.h"

#include "contraction/box_search.h"
#include "contraction/kernel_tasks.h"
#include "contraction/methods.h"
#include "dispatch/problem.h"

namespace tuned {
namespace {

constexpr int trials_in_a_search = 12;  // however brief, with finding the boxes and building them
constexpr double most_plain_work = 1 << 26;  // as one run of a kernel cannot be interrupted

// Merged, and in the order that boxes follow: that of the biggest tensor, with the sums inside.
Pair arranged(const Pair& given, const Setting& setting) {
    Axes kept, summed;
    double elements[3] = {1, 1, 1};
    for (const Axis& axis : given.axes) {
        if (axis.size > 1) (axis.is_summed() ? summed : kept).push_back(axis);
        for (const Role role : all_roles) elements[role] *= axis.is_in(role) ? axis.size : 1;
    }
    kept = merged(kept);
    sort_by_reach(kept);
    sort_as_in(kept, Role(std::max_element(elements, elements + 3) - elements));
    if (!setting.is_in_order()) sort_by_reach(summed = merged(summed));
    kept.append(summed.begin(), summed.end());
    return {kept, given.members};
}

class StepPlanner {
   public:
    StepPlanner(const Pair& pair, const Setting& setting)
        : pair_(arranged(pair, setting)),
          setting_(setting),
          machine_(setting.machine),
          headroom_(pair_, setting) {}

    TaskPointer best() {
        const bool wants_tiles = setting_.plan || has_two_sides(pair_);
        std::unique_ptr<KernelTask> sweeps = wants_tiles ? nullptr : as_plain_sweeps();
        if (sweeps && !could_save(*sweeps, trials_in_a_product)) return sweeps;
        const bool only_scales =
            !wants_tiles && terms_of(pair_.axes) == 1 && sweeps_need_no_cast(pair_, setting_);
        std::unique_ptr<KernelTask> whole = only_scales ? nullptr : as_one_call();
        if (whole && (setting_.plan || (!sweeps && !could_save(*whole, 1)))) return whole;
        // Without boxes, only a step that fits a cache can reuse both operands there.
        if (wants_tiles && headroom_.weight().footprint <= machine_.l2_room())
            sweeps = as_plain_sweeps();
        double least = whole ? margin_over(whole->sides) * whole->nanoseconds : HUGE_VAL;
        if (sweeps && sweeps->nanoseconds < least) {
            // Beyond a cache, its loops may pass over a tensor several times. In boxes they cannot.
            const bool fits = headroom_.weight().footprint <= machine_.l2_room();
            least = sweeps->nanoseconds * (fits ? 1 : machine_.sweep_margin);
            whole = std::move(sweeps);
        }
        if (whole && !could_save(*whole, trials_in_a_search)) return whole;
        if (TaskPointer boxes = search_boxes(pair_, setting_, headroom_, least)) return boxes;
        return whole;
    }

   private:
    bool could_save(const Task& task, int trials) {
        return headroom_.could_save(task.nanoseconds, trials);
    }

    // On one thread, with no boxes and no stages.
    std::unique_ptr<KernelTask> as_plain_sweeps() {
        if (!sweeps_need_no_cast(pair_, setting_) || volume_of(pair_.axes) > most_plain_work ||
            (setting_.is_in_order() && terms_of(pair_.axes) > reproducible_slab))
            return nullptr;
        auto sweeps = as_sweeps(pair_, setting_);
        if (!sweeps || sweeps->updates > most_sweep_updates) return nullptr;
        if (sweeps->nanoseconds * setting_.repeats > machine_.trial_time / 2)
            sweeps->nanoseconds =
                overlapped(sweeps->nanoseconds, headroom_.weight().moving(), machine_.sweep_stall);
        return sweeps;
    }

    std::unique_ptr<KernelTask> as_one_call() const {
        // The slabs of several indices are not those of one.
        const bool has_two_sums = pair_.axes.size() > 1 && pair_.axes.end()[-2].is_summed();
        if (setting_.is_in_order() && has_two_sums && terms_of(pair_.axes) > reproducible_slab)
            return nullptr;
        auto whole = as_products(pair_, setting_, true);
        if (!whole || whole->nanoseconds * setting_.repeats < machine_.trial_time / 2) return whole;
        // It takes one matrix after another, and so a cache holds only the last few.
        const Boxes boxes(pair_, setting_);
        Lengths held;
        for (const Axis& axis : pair_.axes) {
            const auto is_same = [&](const Axis& side) { return side.strides == axis.strides; };
            const bool is_side = std::any_of(whole->sides.begin(), whole->sides.end(), is_same);
            held.push_back(is_side || setting_.is_in_order() ? axis.size : 1);
        }
        for (size_t i = held.size(); i-- > 0;) {
            const double fitting = machine_.l2_room() / boxes.weigh(held).footprint;
            if (held[i] == 1) held[i] = Index(std::clamp<double>(fitting, 1, pair_.axes[i].size));
        }
        whole->nanoseconds =
            std::max(whole->nanoseconds, boxes.weigh(held).moving() / setting_.threads);
        return whole;
    }

    // The engine knows its own tiles better than this planner does. But for a vector it reads
    // several lines at once, and if they are short or few, memory serves a sweep better.
    double margin_over(const Axes& sides) const {
        const Index m = sides[0].size, n = sides[1].size, k = sides[2].size;
        if (m > 1 && n > 1) return k > 1 ? machine_.tile_margin : 1;
        const Role big =
            pair_.members[role_a].bytes >= pair_.members[role_b].bytes ? role_a : role_b;
        const int inner = inner_axis(sides, big);
        // It would have to pack such an operand, which only a fixed order of summation repays.
        const double if_packed = setting_.is_in_order() ? machine_.sweep_margin : HUGE_VAL;
        if (inner < 0 || sides[inner].strides[big] != size_of(pair_.members[big].dtype))
            return if_packed;
        const Index line = sides[inner].size * sides[inner].reach(big);
        if (line < 4 * cache_line && k <= longest_tiny_side) return 1;  // it has kernels for these
        if (!sides[inner].is_summed() && k <= longest_tiny_side) return machine_.sweep_margin;
        if (sides[inner].is_summed() && !sides[inner].is_in(big == role_a ? role_b : role_a))
            return if_packed;
        if (line >= machine_.long_stream)
            return m == n ? machine_.sweep_margin : machine_.tile_margin;
        return pair_.members[big].bytes > machine_.l3_room() ? machine_.sweep_margin : 1;
    }

    const Pair pair_;
    const Setting& setting_;
    const Machine& machine_;
    Headroom headroom_;
};

}  // namespace

TaskPointer plan_step(const Pair& pair, const Setting& setting) {
    return StepPlanner(pair, setting).best();
}

}  // namespace tuned
