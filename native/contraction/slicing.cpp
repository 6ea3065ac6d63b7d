#include "contraction/slicing.h"

namespace tuned {
namespace {

// These are part of reproducible mode's order of summation, so they are the same on every CPU.
constexpr double reproducible_room = 256 << 10, reproducible_piece_cost = 8 << 10;

// Of starting a step on a piece. Costs are in bytes moved, and are whole numbers, so that every
// compiler rounds them alike.
double piece_cost(const Setting& setting) {
    if (setting.is_in_order()) return reproducible_piece_cost;
    return std::floor(setting.machine.block_start * setting.machine.l2_rate);
}

// What pieces of one index would bring together.
struct Reach {
    ShortList<double> temporaries;  // bytes of those that have the index
    ShortList<int> fixed;           // operands and the result that have it
    int steps = 0;
    double again = 0;  // bytes that each piece reads or writes
};

void explore(const Network& network, int node, int index, Reach& reach) {
    ++reach.steps;
    for (const int factor : network.nodes[node].factors) {
        const Node& made = network.nodes[factor];
        if (!(made.indices & only(index))) {
            reach.again += network.bytes(factor);
        } else if (made.is_ready) {
            reach.fixed.push_back(factor);
        } else {
            reach.temporaries.push_back(network.bytes(factor));
            explore(network, factor, index, reach);
        }
    }
}

// As many pieces for each thread, of whole vectors if they are long.
Index piece_within(Index size, Index most, const Setting& setting) {
    const Index unit = most >= 64 ? 16 : 1, threads = setting.is_in_order() ? 1 : setting.threads;
    const Index count = divide_up(size, std::max<Index>(most / unit * unit, 1));
    return round_up(divide_up(size, count < threads ? count : round_up(count, threads)), unit);
}

double cost_of(const Network& network, const Reach& reach, Slicing slicing,
               const Setting& setting) {
    const double each = reach.again + reach.steps * piece_cost(setting);
    double cost = each * divide_up(network.sizes[slicing.index], slicing.piece);
    if (setting.is_in_order()) return cost;
    const double run_cost = setting.machine.run_start * setting.machine.memory_rate;
    for (const int node : reach.fixed) {
        const double run =
            double(slicing.piece) * std::abs(network.nodes[node].strides[slicing.index]);
        cost += network.bytes(node) * run_cost / run;
    }
    return cost;
}

}  // namespace

std::optional<Slicing> choose_slicing(const Network& network, int node, const Setting& setting,
                                      bool may_be_ragged) {
    int biggest = -1;
    for (const int factor : network.nodes[node].factors) {
        if (network.nodes[factor].is_ready) continue;
        if (biggest < 0 || network.bytes(factor) > network.bytes(biggest)) biggest = factor;
    }
    if (biggest < 0) return {};
    const Machine& machine = setting.machine;
    const double limit = network.most_elements * size_of(held_as(setting.dtype));
    const double near =
        setting.is_in_order() ? reproducible_room : std::floor(machine.l2_room() / 2);
    const double far = setting.is_in_order() ? 16 * near : setting.own_room() / 2;
    if (network.bytes(biggest) <= std::min(near, limit)) return {};

    std::optional<Slicing> best;
    double most = network.bytes(biggest) > limit ? -HUGE_VAL : 0;
    for (const int index : network.list(network.nodes[biggest].indices)) {
        Reach reach;
        explore(network, node, index, reach);
        if (network.nodes[node].indices & only(index))
            reach.fixed.push_back(node);
        else
            reach.again += 2 * network.bytes(node);
        const Index size = network.sizes[index];
        const double widest = *std::max_element(reach.temporaries.begin(), reach.temporaries.end());
        // A temporary is written and read. One that stays in the last-level cache saves less.
        for (const auto& [cache, passes] : {std::pair(near, 2), {far, 1}, {limit, 0}}) {
            const double room = std::min(cache, limit);
            if (widest <= room) continue;
            const Index fitting = Index(size * room / widest);
            Slicing slicing = {index, piece_within(size, fitting, setting)};
            if (!may_be_ragged && size % slicing.piece != 0) slicing.piece = 1;
            double gain = -cost_of(network, reach, slicing, setting);
            // If one element of this index is too much, others have to be cut as well.
            for (const double bytes : reach.temporaries)
                gain += bytes > cache ? passes * (fitting > 0 ? bytes : std::floor(bytes / 2)) : 0;
            if (gain <= most || slicing.piece == size) continue;
            most = gain;
            best = slicing;
        }
    }
    return best;
}

}  // namespace tuned
