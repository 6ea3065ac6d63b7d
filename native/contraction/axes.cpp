#include "contraction/axes.h"

namespace tuned {
namespace {

bool continues(const Axis& outer, const Axis& inner) {
    const auto does = [&](Role role) {
        return outer.strides[role] == inner.size * inner.strides[role];
    };
    return does(role_a) && does(role_b) && does(role_c) && outer.size < unbounded / inner.size;
}

bool join_two(Axes& axes, bool in_order) {
    const auto is_summed = [](const Axis& axis) { return axis.is_summed(); };
    for (auto outer = axes.begin(); outer != axes.end(); ++outer) {
        for (auto inner = axes.begin(); inner != axes.end(); ++inner) {
            if (inner == outer || !continues(*outer, *inner)) continue;
            if (in_order && outer->is_summed() &&
                inner != std::find_if(outer + 1, axes.end(), is_summed))
                continue;
            inner->size *= outer->size;
            axes.erase(outer);
            return true;
        }
    }
    return false;
}

}  // namespace

Axes merged(const Axes& axes, bool in_order) {
    Axes joined;
    for (const Axis& axis : axes) {
        if (axis.size > 1) joined.push_back(axis);
    }
    while (join_two(joined, in_order)) continue;
    return joined;
}

void sort_as_in(Axes& axes, Role role) {
    sort_by(axes, [&](const Axis& axis) { return -axis.reach(role); });
}

void sort_by_reach(Axes& axes) {
    sort_by(axes, [](const Axis& axis) { return -axis.reach(); });
}

int inner_axis(const Axes& axes, Role role) {
    int inner = -1;
    for (int i = 0; i < int(axes.size()); ++i) {
        if (axes[i].is_in(role) && (inner < 0 || axes[i].reach(role) < axes[inner].reach(role)))
            inner = i;
    }
    return inner;
}

double volume_of(const Axes& axes) {
    double volume = 1;
    for (const Axis& axis : axes) volume *= axis.size;
    return volume;
}

double terms_of(const Axes& axes) {
    double terms = 1;
    for (const Axis& axis : axes) terms *= axis.is_summed() ? axis.size : 1;
    return terms;
}

}  // namespace tuned
