#include "contraction/temporaries.h"

#include "contraction/step.h"

namespace tuned {
namespace {

// Indices of each set in turn, each set in the order of `as`.
Order grouped(const Order& as, std::initializer_list<Indices> sets) {
    Order order;
    Indices taken = 0;
    for (const Indices set : sets) {
        for (const int index : as) {
            if (!(set & ~taken & only(index))) continue;
            order.push_back(index);
            taken |= only(index);
        }
    }
    return order;
}

Order joined(Order first, const Order& second) {
    first.append(second.begin(), second.end());
    return first;
}

std::pair<int, int> bigger_factor_first(const Network& network, int node) {
    const auto [x, y] = network.nodes[node].factors;
    return network.bytes(x) >= network.bytes(y) ? std::pair(x, y) : std::pair(y, x);
}

// A node's own order, or else its bigger factor's, with the new indices for the first summed one.
Order likely_order(const Network& network, int node) {
    const Node& made = network.nodes[node];
    if (made.is_ready || !made.strides.empty()) return network.order_of(node);
    const auto [big, small] = bigger_factor_first(network, node);
    Order order = likely_order(network, big);
    const Order added = grouped(likely_order(network, small), {~network.nodes[big].indices});
    const auto is_summed = [&](int index) { return !(made.indices & only(index)); };
    order.append(added.begin(), added.end());
    int* const own_end = order.end() - added.size();
    std::rotate(std::find_if(order.begin(), own_end, is_summed), own_end, order.end());
    return grouped(order, {made.indices});
}

std::vector<Order> candidates(const Network& network, int node, int user) {
    const Order likely = likely_order(network, node);
    const auto [big, small] = bigger_factor_first(network, node);
    const Indices x = network.nodes[big].indices, y = network.nodes[small].indices;
    const Node& next = network.nodes[user];
    const int partner = next.factors[next.factors[0] == node];
    const Indices shared = network.nodes[partner].indices, own = network.nodes[node].indices;
    const Order as_used = joined(likely_order(network, partner), likely_order(network, user));
    const Indices stack = own & shared & next.indices, summed = own & ~next.indices;
    Order turned = likely;
    const auto longest = std::max_element(turned.begin(), turned.end(), [&](int i, int j) {
        return network.sizes[i] < network.sizes[j];
    });
    if (longest != turned.end()) std::rotate(longest, longest + 1, turned.end());
    return {likely,
            grouped(likely, {x & y, x, y}),
            grouped(likely, {x & y, y, x}),
            grouped(as_used, {stack, own & ~summed, own}),
            grouped(as_used, {stack, summed, own}),
            turned};
}

// Of the step that makes a node, with likely layouts for what has none yet.
double time_to_make(Network network, int node, const Setting& setting) {
    const Node& made = network.nodes[node];
    for (const int member : {made.factors[0], made.factors[1], node}) {
        if (!network.nodes[member].strides.empty()) continue;
        if (network.elements(network.nodes[member].indices) > network.most_elements) return 0;
        network.lay_out(member, likely_order(network, member));
    }
    return plan_step(network.pair_for(node), setting)->nanoseconds;
}

}  // namespace

void lay_out_temporary(Network& network, int node, int user, const Setting& setting) {
    Order best = likely_order(network, node);
    // A copy of less would take no longer than the search.
    if (network.bytes(node) * setting.repeats >= setting.machine.l2_room()) {
        const std::vector<Order> orders = candidates(network, node, user);
        Setting brief = setting;
        brief.repeats /= orders.size();
        double least = HUGE_VAL;
        for (auto order = orders.begin(); order != orders.end(); ++order) {
            if (std::find(orders.begin(), order, *order) != order) continue;
            network.lay_out(node, *order);
            const double time =
                time_to_make(network, node, brief) + time_to_make(network, user, brief);
            if (time >= least) continue;
            least = time;
            best = *order;
        }
    }
    network.lay_out(node, best);
}

}  // namespace tuned
