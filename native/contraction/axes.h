// The indices of one step, each with its strides in the two operands and the result.
#pragma once
#include <array>
#include <cstdlib>
#include <utility>
#include <vector>

#include "algorithms/cast.h"
#include "algorithms/product.h"
#include "contraction/short_list.h"

namespace tuned {

enum Role { role_a, role_b, role_c };
constexpr Role all_roles[] = {role_a, role_b, role_c};

struct Axis {
    Index size;
    std::array<Index, 3> strides;  // by role

    bool is_in(Role role) const { return strides[role] != 0; }
    bool is_summed() const { return !is_in(role_c); }
    Index reach(Role role) const { return std::abs(strides[role]); }
    Index reach() const { return std::max({reach(role_a), reach(role_b), reach(role_c)}); }
};

using Axes = ShortList<Axis>;
using Places = std::array<char*, 3>;

// Drops those of size 1, and joins those that continue each other in all three tensors.
// If `in_order`, the sum's terms stay in the order that they have.
Axes merged(const Axes& axes, bool in_order = false);

// Removes and returns the axis with the highest score above 0, or else returns one of size 1.
template <class Score>
Axis take_best(Axes& axes, const Score& score) {
    Axis* best = nullptr;
    double most = 0;
    for (Axis& axis : axes) {
        const double own = score(axis);
        if (own <= most) continue;
        best = &axis;
        most = own;
    }
    if (!best) return {1, {}};
    const Axis taken = *best;
    axes.erase(best);
    return taken;
}

// Stable, and unlike std::stable_sort takes no memory. The lists are short.
template <class List, class Key>
void sort_by(List& items, const Key& key) {
    for (size_t next = 1; next < items.size(); ++next) {
        for (size_t i = next; i > 0 && key(items[i]) < key(items[i - 1]); --i)
            std::swap(items[i], items[i - 1]);
    }
}

// Puts the longest strides first.
void sort_as_in(Axes& axes, Role role);
void sort_by_reach(Axes& axes);

// The axis along which a tensor's elements are nearest, or -1.
int inner_axis(const Axes& axes, Role role);

double volume_of(const Axes& axes);
double terms_of(const Axes& axes);  // of each sum

// Calls visit(places, keep) for each index of the axes. All but a sum's first term keep.
template <class Visit>
void for_each_place(const Axis* axis, const Axis* end, Places at, bool keep, const Visit& visit) {
    if (axis == end) return visit(at, keep);
    for (Index i = 0; i < axis->size; ++i, keep |= axis->is_summed()) {
        if (axis + 1 == end)
            visit(at, keep);
        else
            for_each_place(axis + 1, end, at, keep, visit);
        for (const Role role : all_roles) at[role] += axis->strides[role];
    }
}

template <class Visit>
void for_each_place(const Axes& axes, const Places& at, bool keep, const Visit& visit) {
    for_each_place(axes.begin(), axes.end(), at, keep, visit);
}

}  // namespace tuned
