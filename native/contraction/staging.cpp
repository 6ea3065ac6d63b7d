#include "contraction/staging.h"

#include <tuple>

namespace tuned {
namespace {

// The sides of a stack of products. Each spans any number of axes.
enum Side { side_m, side_n, side_k, side_stack };

Side side_of(const Axis& axis) {
    return axis.is_summed()      ? side_k
           : !axis.is_in(role_b) ? side_m
           : !axis.is_in(role_a) ? side_n
                                 : side_stack;
}

constexpr Side rows_of[] = {side_m, side_k, side_m}, columns_of[] = {side_k, side_n, side_n};

class StageLayouts {
   public:
    StageLayouts(const Pair& pair, const Setting& setting, const Method& method)
        : axes_(pair.axes), setting_(setting), method_(method) {
        for (const Side side : {side_m, side_n, side_k, side_stack}) leaders_[side] = leader(side);
    }

    // Gives the tensor's strides in `box` those of its stage, and returns the stage's bytes.
    Index stage(Role role, Axes& box) const {
        ShortList<int> inner_first;
        for (int i = int(axes_.size()); i-- > 0;) inner_first.push_back(i);
        sort_by(inner_first, [&](int i) { return std::pair(tier(role, i), place(i)); });
        Index stride = size_of(summed_as(setting_.dtype));
        int last_tier = 0;
        for (const int i : inner_first) {
            const bool is_spelt_out =
                role != role_c && axes_[i].is_summed() && setting_.is_in_order();
            if (!axes_[i].is_in(role) && !is_spelt_out) continue;
            // Slabs of sums are added as one array, so they have no gaps.
            if (std::exchange(last_tier, tier(role, i)) == 0 && last_tier == 1 && role != role_c &&
                setting_.machine.crowds(stride))
                stride += cache_line;
            box[i].strides[role] = stride;
            stride *= box[i].size;
        }
        return stride;
    }

   private:
    // The tensor that orders a side's axes in every stage, so that they merge.
    Role leader(Side side) const {
        const auto claim = [&](Role role) {
            double elements = 1, has_side = 0;
            for (const Axis& axis : axes_) {
                if (!axis.is_in(role)) continue;
                elements *= axis.size;
                if (side_of(axis) == side) has_side = 1;
            }
            const int inner = inner_axis(axes_, role);
            return std::tuple(has_side, method_.stages[role] == Stage::none,
                              inner >= 0 && side_of(axes_[inner]) == side, elements);
        };
        return *std::max_element(all_roles, all_roles + 3,
                                 [&](Role x, Role y) { return claim(x) < claim(y); });
    }

    Index place(int axis) const {
        const Side side = side_of(axes_[axis]);
        if (side == side_k && setting_.is_in_order()) return -axis;
        return axes_[axis].reach(leaders_[side]);
    }

    Index nearest(Role role, Side side) const {
        Index least = unbounded;
        for (const Axis& axis : axes_) {
            if (side_of(axis) == side && axis.is_in(role))
                least = std::min(least, axis.reach(role));
        }
        return least;
    }

    // From the inside out: a matrix's contiguous side, its other one, and the stack.
    int tier(Role role, int axis) const {
        const Side side = side_of(axes_[axis]);
        if (method_.vector_axis >= 0) {
            if (axis == method_.vector_axis) return -1;
            return side == side_of(axes_[method_.vector_axis]) ? 0 : side == side_k ? 1 : 2 + side;
        }
        if (side != rows_of[role] && side != columns_of[role]) return 2;
        const bool lies_by_columns = nearest(role, rows_of[role]) < nearest(role, columns_of[role]);
        return (side == rows_of[role]) ^ lies_by_columns ^ (method_.stages[role] == Stage::turned);
    }

    const Axes& axes_;
    const Setting& setting_;
    const Method& method_;
    Role leaders_[4];
};

}  // namespace

Shaped shape_box(const Pair& pair, const Setting& setting, const Method& method, const Lengths& box,
                 double& updates) {
    const StageLayouts layouts(pair, setting, method);
    const tuned_dtype dtype = summed_as(setting.dtype);
    Pair staged = pair;
    for (size_t i = 0; i < box.size(); ++i) staged.axes[i].size = box[i];
    Shaped shape;
    for (const Role role : all_roles) {
        if (method.stages[role] == Stage::none) continue;
        const Member& member = pair.members[role];
        const Index bytes = layouts.stage(role, staged.axes);
        staged.members[role] = {member.slot, dtype};
        const auto copy = [&](bool fills) {
            Axes axes;
            for (size_t i = 0; i < box.size(); ++i) {
                const Index there = pair.axes[i].strides[role], here = staged.axes[i].strides[role];
                if (here) axes.push_back({box[i], {fills ? there : here, fills ? here : there, 0}});
            }
            return BoxCopy(setting.machine, axes, fills ? member.dtype : dtype,
                           fills ? dtype : member.dtype, fills);
        };
        if (role != role_c) {
            shape.inputs.push_back({member, round_up(bytes, cache_line), copy(true)});
            continue;
        }
        shape.sums_bytes = bytes;
        shape.store.emplace(copy(false));
        if (setting.may_keep) shape.load.emplace(copy(true));
    }
    const Vectors vectors = method.vector_axis < 0                      ? Vectors::none
                            : pair.axes[method.vector_axis].is_summed() ? Vectors::summed
                                                                        : Vectors::kept;
    auto body =
        method.sweeps ? as_sweeps(staged, setting, vectors) : as_products(staged, setting, false);
    if (body) updates = body->updates;
    shape.body = std::move(body);
    return shape;
}

}  // namespace tuned
