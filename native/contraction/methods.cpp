#include "contraction/methods.h"

#include "dispatch/summation.h"

namespace tuned {
namespace {

bool has_dtype(const Member& member, tuned_dtype dtype) {
    return has_same_bits({member.dtype}, {dtype});
}

bool sweeps_take(const Member& member, tuned_dtype dtype, const Setting& setting) {
    return has_dtype(member, dtype) && !(member.is_conjugated && setting.is_in_order());
}

void add_sweeps(const Pair& pair, const Setting& setting, int vector_axis,
                std::vector<Method>& methods) {
    const auto is_listed = [&](const Method& x) {
        return x.sweeps && x.vector_axis == vector_axis;
    };
    if (std::any_of(methods.begin(), methods.end(), is_listed)) return;
    const auto lies_as = [&](Role role, tuned_dtype dtype) {
        const Member& member = pair.members[role];
        const Index stride = vector_axis < 0 ? 0 : pair.axes[vector_axis].strides[role];
        return sweeps_take(member, dtype, setting) && (stride == 0 || stride == size_of(dtype));
    };
    Method method = {{}, true, vector_axis};
    for (const Role role : all_roles) {
        if (!lies_as(role, summed_as(setting.dtype))) method.stages[role] = Stage::natural;
    }
    methods.push_back(method);
    // A copy of an operand that is used often costs little, and may let short axes merge.
    const Role small = pair.members[role_a].bytes < pair.members[role_b].bytes ? role_a : role_b;
    const auto has_small = [&](const Axis& axis) { return axis.is_in(small); };
    if (vector_axis >= 0 && method.stages[small] == Stage::none &&
        has_small(pair.axes[vector_axis]) &&
        std::count_if(pair.axes.begin(), pair.axes.end(), has_small) > 1 &&
        !std::all_of(pair.axes.begin(), pair.axes.end(), has_small)) {
        methods.push_back(method);
        methods.back().stages[small] = Stage::natural;
    }
    // Bools and small integers also have sweeps of their own, if all three are alike.
    const auto is_narrow = [&](Role role) { return lies_as(role, setting.dtype); };
    if (setting.dtype < TUNED_INT32 && std::all_of(all_roles, all_roles + 3, is_narrow))
        methods.push_back({{}, true, vector_axis});
    // Only a staged result can be summed in slabs.
    if (std::exchange(method.stages[role_c], Stage::natural) == Stage::none &&
        terms_of(pair.axes) > updates_in_slab)
        methods.push_back(method);
}

// Those that stage the least come first.
std::vector<Method> products_for(const Pair& pair, const Setting& setting) {
    constexpr Stage stages[] = {Stage::none, Stage::natural, Stage::turned};
    std::vector<Method> products;
    products.reserve(27);
    for (int code = 0; code < 27; ++code) {
        const Method method = {{stages[code % 3], stages[code / 3 % 3], stages[code / 9]}};
        const auto is_allowed = [&](Role role) {
            const Member& member = pair.members[role];
            return method.stages[role] != Stage::none ||
                   (has_dtype(member, summed_as(setting.dtype)) && !member.is_conjugated);
        };
        if (std::all_of(all_roles, all_roles + 3, is_allowed)) products.push_back(method);
    }
    sort_by(products, [](const Method& method) {
        return int(method.stages[0]) + int(method.stages[1]) + int(method.stages[2]);
    });
    return products;
}

}  // namespace

bool sweeps_need_no_cast(const Pair& pair, const Setting& setting) {
    return std::all_of(pair.members.begin(), pair.members.end(), [&](const Member& member) {
        return sweeps_take(member, held_as(setting.dtype), setting);
    });
}

bool has_two_sides(const Pair& pair) {
    const auto has_side = [&](Role own, Role other) {
        return std::any_of(pair.axes.begin(), pair.axes.end(), [&](const Axis& axis) {
            return axis.is_in(own) && !axis.is_in(other) && !axis.is_summed();
        });
    };
    return has_side(role_a, role_b) && has_side(role_b, role_a);
}

std::vector<Method> methods_for(const Pair& pair, const Setting& setting) {
    const Axes& axes = pair.axes;
    constexpr Method all_staged = {{Stage::natural, Stage::natural, Stage::natural}};
    std::vector<Method> methods;
    methods.reserve(40);
    for (const Role role : all_roles) add_sweeps(pair, setting, inner_axis(axes, role), methods);
    const auto by_size = [](const Axis& x, const Axis& y) { return x.size < y.size; };
    const auto longest = std::max_element(axes.begin(), axes.end(), by_size);
    if (longest != axes.end()) add_sweeps(pair, setting, int(longest - axes.begin()), methods);
    add_sweeps(pair, setting, -1, methods);
    methods.insert(has_two_sides(pair) ? methods.begin() : methods.end(), all_staged);
    for (const Method& method : products_for(pair, setting)) {
        if (method.stages != all_staged.stages) methods.push_back(method);
    }
    return methods;
}

}  // namespace tuned
