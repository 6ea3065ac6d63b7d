#include "contraction/boxes.h"

#include "contraction/piecework.h"
#include "dispatch/summation.h"
#include "runtime/scratch.h"

namespace tuned {

Boxes::Boxes(const Pair& pair, const Setting& setting) : pair_(pair), setting_(setting) {
    for (const Role role : all_roles) {
        for (size_t i = 0; i < pair.axes.size(); ++i) {
            if (pair.axes[i].is_in(role)) inner_first_[role].push_back(i);
        }
        sort_by(inner_first_[role], [&](size_t i) { return pair.axes[i].reach(role); });
    }
}

double Boxes::rate_for(double bytes) const {
    const Machine& machine = setting_.machine;
    if (bytes <= machine.host.l1_bytes) return machine.l1_rate;
    if (bytes <= machine.l2_room()) return machine.l2_rate;
    return bytes <= machine.l3_room()
               ? std::min(machine.l3_rate, machine.l3_ceiling * machine.l2_rate)
               : machine.memory_rate;
}

double Boxes::time_to_fetch(Role role, const Lengths& box, double elements) const {
    const Machine& machine = setting_.machine;
    double run = size_of(pair_.members[role].dtype), in_run = 1;
    for (const size_t i : inner_first_[role]) {
        const Index stride = pair_.axes[i].reach(role);
        if (stride > run + cache_line / 2) break;
        const double length = double(pair_.axes[i].size) / divide_up(pair_.axes[i].size, box[i]);
        run += (length - 1) * stride;
        in_run *= length;
    }
    const auto& [a, b, c] = pair_.members;
    const double own = pair_.members[role].bytes, all = a.bytes + b.bytes + c.bytes;
    const bool is_near = own <= machine.l2_room();
    // The hardware prefetches no run's first lines, but the loads of several short runs overlap.
    const double start =
        is_near ? machine.stream_start : machine.run_start * (all > machine.host.l3_bytes ? 2 : 1);
    const double unhidden =
        std::min(1.0, (run + std::min<double>(run, cache_line)) / (8 * cache_line));
    return elements / in_run *
           (std::max<double>(run, cache_line * !is_near) / rate_for(is_near ? own : all) +
            start * unhidden);
}

Boxes::Weight Boxes::weigh(const Lengths& box) const {
    Weight weight;
    double elements[3] = {1, 1, 1};
    std::fill_n(weight.visits, 3, 1);
    for (size_t i = box.size(); i-- > 0;) {
        const Axis& axis = pair_.axes[i];
        const double count = divide_up(axis.size, box[i]);
        (axis.is_summed() ? weight.summed : weight.kept) *= count;
        for (const Role role : all_roles) {
            if (axis.is_in(role) || (role != role_c && axis.is_summed() && setting_.is_in_order()))
                elements[role] *= axis.size / count;
            // A tensor's box stays until a cut that it has moves on.
            if (axis.is_in(role) || weight.visits[role] > 1) weight.visits[role] *= count;
        }
    }
    for (const Role role : all_roles) {
        weight.traffic[role] = weight.visits[role] * time_to_fetch(role, box, elements[role]);
        weight.footprint += elements[role] * size_of(summed_as(setting_.dtype));
    }
    weight.overhead = weight.count() * (2 * setting_.machine.block_start +
                                        weight.footprint / rate_for(weight.footprint) / 2);
    return weight;
}

Lengths Boxes::whole() const {
    Lengths sizes;
    for (const Axis& axis : pair_.axes) sizes.push_back(axis.size);
    return sizes;
}

// A fixed order of summation cuts the summed axes by their sizes alone, into the slabs.
Lengths Boxes::first_box() const {
    Lengths box(pair_.axes.size());
    Index room = reproducible_slab;
    for (size_t i = box.size(); i-- > 0;) {
        box[i] = pair_.axes[i].size;
        if (!pair_.axes[i].is_summed() || !setting_.is_in_order()) continue;
        box[i] = std::min(box[i], room);
        room /= box[i];
    }
    return box;
}

Index Boxes::halved(const Lengths& box, size_t axis) const {
    constexpr Index unit = 16;  // whole vectors of any type
    const Index size = pair_.axes[axis].size, length = box[axis];
    const auto is_inner = [&](const auto& axes) { return !axes.empty() && axes[0] == axis; };
    const bool has_vectors =
        length > 16 * unit || std::any_of(inner_first_, inner_first_ + 3, is_inner);
    const Index multiple = !has_vectors || length <= unit ? 1 : length > 4 * unit ? unit : unit / 2;
    const Index half = round_up(divide_up(length, 2), multiple);
    int ragged = 0;
    for (size_t i = 0; i < box.size(); ++i) ragged += i != axis && pair_.axes[i].size % box[i] != 0;
    if (ragged < most_ragged_cuts) return half;
    for (Index divisor = std::min(half, unit * unit);; --divisor) {
        if (size % divisor == 0) return divisor;
    }
}

const Lengths& Boxes::lightest(const std::vector<Lengths>& ladder) const {
    return *std::min_element(ladder.begin(), ladder.end(), [&](const Lengths& x, const Lengths& y) {
        return weigh(x).total() < weigh(y).total();
    });
}

// Cuts that keep the runs of memory long may leave a box so thin that later ones cost dearly.
// Where elements are used often, ladders that care more for that are tried too.
std::vector<Lengths> Boxes::ladder() const {
    const double uses =
        volume_of(pair_.axes) * size_of(summed_as(setting_.dtype)) / weigh(whole()).footprint;
    std::vector<Lengths> best = ladder_for(1);
    for (double reuse = 4; reuse <= std::min(uses, 256.0) && best.size() > 1; reuse *= 4) {
        const std::vector<Lengths> other = ladder_for(reuse);
        if (weigh(lightest(other)).total() < weigh(lightest(best)).total()) best = other;
    }
    return best;
}

// `reuse` weighs the kernels' reading of each box against its fetching.
std::vector<Lengths> Boxes::ladder_for(double reuse) const {
    const Machine& machine = setting_.machine;
    const double most = std::min<double>(setting_.own_room(), scratch_limit / 4);
    std::vector<Lengths> ladder;
    for (Lengths box = first_box();;) {
        const Weight weight = weigh(box);
        if (weight.footprint <= most) ladder.push_back(box);
        if (weight.footprint <= std::min(machine.l1_room(), most)) return ladder;
        // A cut that leaves well over half of the footprint has to be that much cheaper.
        double least = HUGE_VAL;
        Lengths best = box;
        for (size_t i = 0; i < box.size(); ++i) {
            if (box[i] == 1 || (pair_.axes[i].is_summed() && setting_.is_in_order())) continue;
            const Index length = std::exchange(box[i], halved(box, i));
            const Weight next = weigh(box);
            const double moving =
                next.moving() + reuse * next.count() * next.footprint / machine.l2_rate;
            const double left = std::max(next.footprint / weight.footprint, 0.6);
            const double cost = moving * std::pow(left, 0.25);
            if (next.footprint < weight.footprint && cost < least) {
                least = cost;
                best = box;
            }
            box[i] = length;
        }
        if (least == HUGE_VAL) return ladder.empty() ? std::vector(1, box) : ladder;
        box = best;
    }
}

}  // namespace tuned
