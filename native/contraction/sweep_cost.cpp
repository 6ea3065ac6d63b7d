// How long the loops of a sweep take.
#include "contraction/sweep_loops.h"

namespace tuned {

// What a strided element adds, if the loops take a tensor across the way that it lies.
double SweepLoops::time_across(const Machine& machine, Role role) const {
    const double bytes = members[role].bytes;
    if (!vector.is_in(role) || bytes <= machine.l1_room()) return 0;
    Index used = bytes_along(role), nearest = vector.reach(role);
    const auto note = [&](const Axis& axis) {
        if (axis.is_in(role)) nearest = std::min(nearest, axis.reach(role));
    };
    note(count);
    std::for_each(outer.begin(), outer.end(), note);
    if (vector.is_summed() || (depth.size > most_depth && !is_turned)) note(depth);
    if (nearest == vector.reach(role)) return 0;
    // The steps of sums that lie apart are the innermost loop.
    const Index steps = vector.is_summed() ? 1 : most_depth;
    if (depth.is_in(role) && steps > 1) used = std::min(used, depth.reach(role));
    const Index own = std::min(used, nearest);
    // A stride that is a multiple of a power of two leaves sets of the cache unused.
    const Index apart = std::max<Index>(vector.reach(role) & -vector.reach(role), cache_line);
    const Axis& next = vector.is_summed() && depth.size > 1 ? depth : count;
    if (next.is_in(role) && double(vector.size) * steps * apart <= machine.l1_room())
        used = std::max(own, std::min(used, next.reach(role)));
    // Lines are fetched again, and at first in more streams than the hardware follows.
    const bool waits = vector.reach(role) > 4 * cache_line && vector.size > machine.streams &&
                       !machine.is_near(bytes);
    return (used - own) / machine.l2_rate + waits * own * machine.run_start / cache_line;
}

double SweepLoops::time_for_step(const Machine& machine) const {
    const double vectors = divide_up(vector.size, lanes);
    const double waiting =
        most_depth > 2 * sweep_vectors && !takes_turns ? machine.latency : 2 * machine.load;
    const double loads = vectors * tiles.components * (vector.is_in(role_b) ? 2 : 1.5);
    if (is_turned) return vectors * size / 16 * 2 * machine.load;  // for 16 bytes of each operand
    if (is_strided) {
        return std::max(loads * machine.load, waiting) + vector.is_summed() * machine.tile_start +
               vectors * (time_across(machine, role_a) + time_across(machine, role_b));
    }
    double fetched = 0;
    for (const Role role : {role_a, role_b}) {
        if (vector.is_in(role) && members[role].bytes > machine.l1_room())
            fetched += vector.size * size;
    }
    // Narrow loops have no masks, and finish a row one element at a time.
    const double edge = is_narrow() ? vector.size % (16 / size) * 2 * machine.load : 0;
    return std::max({loads * machine.dot_load_near, fetched / machine.l2_rate, waiting}) + edge;
}

// Of a chain of steps, and of starting it.
double SweepLoops::time_for_ending(const Machine& machine) const {
    const double start = machine.tile_start / 2;
    const bool is_ragged = vector.size % lanes && !is_narrow();
    if (vector.is_summed()) {
        return divide_up(vector.size, most_length) * (1 + __builtin_ctzll(lanes / width)) *
                   machine.dot_sum +
               is_ragged * machine.masked_edge + start;
    }
    if (is_strided)
        return vector.size * (machine.tile_write / 2 + time_across(machine, role_c)) + start;
    // A partial vector's store overlaps the next row's.
    return (divide_up(vector.size, lanes) + 2 * is_ragged) * machine.tile_write +
           is_ragged * machine.masked_edge + start;
}

// Of the kernel, for each place of the outer axes.
double SweepLoops::calls() const {
    return double(divide_up(depth.size, most_depth)) * divide_up(vector.size, most_length);
}

double SweepLoops::nanoseconds(const Machine& machine) const {
    const double row = is_repeated
                           ? vector.size * (2 * machine.dot_load_near + machine.tile_write) / lanes
                           : depth.size * time_for_step(machine) +
                                 divide_up(depth.size, most_depth) * time_for_ending(machine);
    const double starts = calls() + is_repeated * lanes;
    return volume_of(outer) * (count.size * row + starts * machine.copy_start);
}

// Narrow sums are exact, however many there are.
double SweepLoops::updates() const { return is_narrow() ? 0 : terms_of(outer) * calls(); }

}  // namespace tuned
