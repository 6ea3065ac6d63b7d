#include "contraction/sweep_loops.h"

namespace tuned {
namespace {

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

bool has_vectors(const Pair& pair, const Axis& axis, Vectors vectors) {
    const Index size = size_of(pair.members[role_c].dtype);
    const auto suits = [&](Index stride) { return stride == 0 || stride == size; };
    return vectors == (axis.is_summed() ? Vectors::summed : Vectors::kept) &&
           (axis.is_in(role_a) || axis.is_in(role_b)) &&
           std::all_of(axis.strides.begin(), axis.strides.end(), suits);
}

SweepLoops::SweepLoops(const Pair& pair, const Setting& setting, Vectors vectors)
    : members(pair.members),
      outer(pair.axes),
      tiles(*setting.route().kernels),
      size(size_of(members[role_c].dtype)) {
    vector = take_best(
        outer, [&](const Axis& axis) { return axis.size * has_vectors(pair, axis, vectors); });
    // An edge of the boxes may be left with a single element along it.
    is_strided = vector.size == 1;
    lanes = is_strided ? 1 : tiles.lanes * tiles.size / size;
    if (is_strided)
        vector = take_strided(outer, !setting.is_in_order());
    else if (!vector.is_summed() && !setting.is_in_order())
        lengthen();
    if (!vector.is_in(role_a)) {
        std::swap(members[role_a], members[role_b]);
        std::swap(vector.strides[role_a], vector.strides[role_b]);
        for (Axis& axis : outer) std::swap(axis.strides[role_a], axis.strides[role_b]);
    }
    arrange(setting);

    const SweepKernels& kernels = sweep_kernels(setting.route(), members[role_c].dtype);
    const SweepForms& forms = is_strided ? kernels.strided : kernels.vectors;
    is_turned = kernels.turned && suits_turning(setting.machine);
    is_repeated = suits_repeating();
    kernel = is_turned ? kernels.turned
                       : (vector.is_summed() ? forms.joined : forms.apart)[!vector.is_in(role_b)];
    for (const Role role : all_roles) ahead[role] = distance_ahead(setting.machine, role);
}

// Rows of a few sums fill whole vectors if the steps of the sum follow each other with no gaps.
void SweepLoops::lengthen() {
    const Axis row = vector;
    if (is_narrow() || 2 * row.size > lanes || lanes % row.size != 0) return;
    const Axis steps = take_best(outer, [&](const Axis& axis) {
        const auto follows = [&](Role role) {
            return axis.strides[role] == row.size * row.strides[role];
        };
        return axis.is_summed() && follows(role_a) && follows(role_b) &&
               axis.size * row.size > lanes;
    });
    if (steps.size == 1) return;
    vector = {steps.size * row.size, {row.strides[role_a], row.strides[role_b], 0}};
    width = row.size;
}

// Steps that lie apart are as many streams. The hardware follows only a few, and from memory
// only long ones.
Index SweepLoops::most_streams(const Machine& machine) const {
    const auto is_in_memory = [&](Role role) {
        return depth.is_in(role) && members[role].bytes > machine.l3_room();
    };
    const bool are_short =
        vector.size * size < machine.long_stream && (count.size == 1 || vector.is_summed());
    return are_short && (is_in_memory(role_a) || is_in_memory(role_b)) ? 1
                                                                       : Index(machine.streams) / 2;
}

void SweepLoops::arrange(const Setting& setting) {
    sort_by_reach(outer);
    // The nearest, unless it has too few vectors to repay a call.
    const auto take_inner = [&](bool is_summed, double vectors) {
        return take_best(outer, [&](const Axis& axis) {
            const double nearness = double(&axis - outer.begin() + 1) / (1 << 10);
            const double enough = std::min(axis.size * vectors / 2, 8.0);
            return (axis.is_summed() == is_summed) * (enough + nearness);
        });
    };
    const double vectors = std::max<Index>(divide_up(vector.size, lanes), 2);
    depth = take_inner(true, vectors);
    count = take_inner(false, vectors);
    const Index block = sweep_vectors * lanes;
    most_length = vector.is_summed() ? sweep_chain * block : vector.size;
    most_depth = vector.is_summed() ? sweep_chain / divide_up(vector.size, block) : sweep_chain;

    const bool has_streams =
        (!vector.is_summed() && vector.size > block && vector.reach() < depth.reach()) ||
        (count.size > 1 && count.reach() < depth.reach());
    if (has_streams) most_depth = std::min(most_depth, most_streams(setting.machine));
    takes_turns = !is_strided && !is_narrow() && !vector.is_summed() && vector.size <= lanes &&
                  !setting.is_in_order() &&
                  std::min(depth.size, most_depth) >= least_steps_in_turns;
    if (takes_turns && !has_streams) most_depth *= sweep_vectors;
    most_depth = setting.is_in_order() ? reproducible_chain
                                       : even_block(depth.size, std::max<Index>(most_depth, 1));
    // The kernel's own loop must not skip ahead of those around it.
    if (vector.size > most_length || (count.reach() > depth.reach() && depth.size > most_depth))
        outer.push_back(std::exchange(count, {1, {}}));
}

bool SweepLoops::suits_turning(const Machine& machine) const {
    // Single elements make fewer streams, and may be quick enough to keep up with memory.
    if (members[role_a].bytes > machine.l3_room() && depth.size <= most_depth &&
        machine.load < size / machine.memory_rate)
        return false;
    return is_strided && vector.strides[role_c] == size && depth.strides[role_a] == size &&
           depth.strides[role_b] == size && std::min(vector.size, depth.size) >= turned_rows;
}

bool SweepLoops::suits_repeating() const {
    const Index row = vector.size * size;
    const auto [a, b, c] = count.strides;
    return !is_strided && !vector.is_summed() && depth.size == 1 && vector.is_in(role_b) &&
           c == row && std::min(a, b) == 0 && std::max(a, b) == row && vector.size % lanes != 0 &&
           row * lanes <= most_repeated_bytes && count.size >= 8 * lanes;
}

// Then it has to itself the requests that memory can have on their way.
bool SweepLoops::is_alone_in_memory(const Machine& machine, Role role) const {
    const auto is_there = [&](const Member& x) { return x.bytes > machine.l3_room(); };
    return is_there(members[role]) && !(is_there(members[role_a]) && is_there(members[role_b]));
}

// To where the loops will be when they have read about as much as memory needs asking for.
Index SweepLoops::distance_ahead(const Machine& machine, Role role) const {
    if (machine.is_near(members[role].bytes)) return 0;
    const Index streams = depth.is_in(role) ? most_depth : 1;
    const Index row = vector.size * bytes_along(role);
    const bool is_alone = is_alone_in_memory(machine, role);
    const bool is_of_a_pair =
        vector.is_summed() && !is_alone && members[role].bytes > machine.l3_room();
    const Index lead =
        Index(is_of_a_pair ? machine.pair_ahead : machine.stream_ahead) * (is_alone ? 2 : 1);
    if (lead == 0) return 0;
    if (is_turned && depth.size * size >= 2 * machine.row_ahead)
        return role == role_c ? 0 : Index(machine.row_ahead);
    if (row > lead) {
        const Index bytes = vector.is_summed() ? lead : std::max(lead / streams, lead / 4);
        return bytes / bytes_along(role) * vector.strides[role];
    }
    const Index turns = divide_up(lead, streams * row);
    if (count.is_in(role)) return turns * count.strides[role];
    if (depth.size > most_depth) return turns * most_depth * depth.strides[role];
    const auto moves = [&](const Axis& axis) { return axis.is_in(role); };
    const auto next = std::find_if(outer.rbegin(), outer.rend(), moves);
    return next == outer.rend() ? 0 : turns * next->strides[role];
}

}  // namespace tuned
