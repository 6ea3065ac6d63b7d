#include "contraction/network.h"

#include <new>

#include "runtime/scratch.h"

namespace tuned {

// In elements. Smaller pieces would save nothing, and take longer to plan than to compute.
constexpr double least_limit = 4096;

Network::Network(const tuned_contraction& whole)
    : sizes(whole.sizes, whole.sizes + whole.index_count), most_elements(1) {
    const int count = whole.operand_count, one = count;
    const tuned_dtype held = held_as(whole.result.dtype);
    const bool is_in_order = whole.mode == TUNED_MODE_REPRODUCIBLE && held >= TUNED_FLOAT32;
    const auto node_of = [&](const tuned_tensor& tensor) {
        Node node = {
            {int(nodes.size()), tensor.dtype, tensor.conjugated && is_complex(tensor.dtype)},
            0,
            {tensor.strides, tensor.strides + whole.index_count}};
        double span = 1;
        Index nearest = cache_line;
        for (int i = 0; i < whole.index_count; ++i) {
            const bool has_index =
                tensor.strides[i] != 0 || (is_in_order && tensor.indices & only(i));
            if (sizes[i] > 1 && has_index) node.indices |= only(i);
            if (sizes[i] > 1 && tensor.strides[i] != 0)
                nearest = std::min(nearest, std::abs(tensor.strides[i]));
            span += double(sizes[i] - 1) * std::abs(tensor.strides[i]) / size_of(tensor.dtype);
        }
        // Sliding windows take less memory than they have elements. The limit decides how sums
        // are cut, though, which in reproducible mode the strides must not.
        const double stored =
            is_in_order ? HUGE_VAL
                        : std::max<double>(span, scratch_limit / size_of(TUNED_COMPLEX128));
        most_elements = std::max(most_elements, std::min(elements(node.indices), stored));
        node.member.bytes =
            std::min(elements(node.indices) * nearest, span * size_of(tensor.dtype));
        return node;
    };
    nodes.reserve(3 * count + 1);
    Indices read = 0;
    for (int i = 0; i < count; ++i) {
        nodes.push_back(node_of(whole.operands[i]));
        read |= nodes.back().indices;
    }
    nodes.push_back({{one, held}, 0, ShortList<Index>(sizes.size())});
    for (Node& node : nodes) node.is_ready = true;
    Node result = node_of(whole.result);
    if (!is_in_order) most_elements = std::max(most_elements, least_limit);
    if (whole.temporary_limit > 0) most_elements = whole.temporary_limit;

    // The node of each operand and product, as the path numbers them, until it is used.
    ShortList<int> waiting;
    const auto needed = [&] {
        Indices indices = result.indices;
        for (const int node : waiting) indices |= node >= 0 ? nodes[node].indices : 0;
        return indices;
    };
    const auto multiply = [&](int x, int y) {
        const Indices spanned = nodes[x].indices | nodes[y].indices;
        nodes.push_back({{int(nodes.size()), held}, spanned & needed(), {}, {x, y}, spanned});
        return nodes.back().member.slot;
    };
    for (int i = 0; i < count; ++i) waiting.push_back(i);
    for (int i = 0; i < count; ++i) {
        waiting[i] = -1;
        const bool sums_alone = count == 1 || nodes[i].indices & ~needed();
        waiting[i] = sums_alone ? multiply(i, one) : i;
    }
    for (int step = 0; step < count - 1; ++step) {
        const int x = whole.path ? whole.path[2 * step] : step ? count + step - 1 : 0;
        const int y = whole.path ? whole.path[2 * step + 1] : step + 1;
        const int product = multiply(std::exchange(waiting[x], -1), std::exchange(waiting[y], -1));
        waiting.push_back(product);
    }

    Node& last = nodes.back();
    last.member.dtype = result.member.dtype;
    last.member.bytes = result.member.bytes;
    last.indices = result.indices;
    last.strides = result.strides;
    // Along these, every operand is broadcast. Repeating a truth changes nothing.
    last.spanned |= held == TUNED_BOOL ? result.indices : ~read;
}

Order Network::list(Indices indices) const {
    Order listed;
    for (int i = 0; i < int(sizes.size()); ++i) {
        if (indices & only(i) && sizes[i] > 1) listed.push_back(i);
    }
    return listed;
}

double Network::elements(Indices indices) const {
    double count = 1;
    for (int i = 0; i < int(sizes.size()); ++i) count *= indices & only(i) ? sizes[i] : 1;
    return count;
}

double Network::bytes(int node) const {
    return elements(nodes[node].indices) * size_of(nodes[node].member.dtype);
}

void Network::lay_out(int node, const Order& order) {
    if (bytes(node) > double(unbounded)) throw std::bad_alloc();
    nodes[node].member.bytes = bytes(node);
    ShortList<Index>& strides = nodes[node].strides;
    strides = ShortList<Index>(sizes.size());
    Index stride = size_of(nodes[node].member.dtype);
    for (auto index = order.rbegin(); index != order.rend(); ++index) {
        strides[*index] = stride;
        stride *= sizes[*index];
    }
}

Order Network::order_of(int node) const {
    Order order = list(nodes[node].indices);
    sort_by(order, [&](int index) { return -std::abs(nodes[node].strides[index]); });
    return order;
}

Pair Network::pair_for(int node) const {
    const Node &c = nodes[node], &a = nodes[c.factors[0]], &b = nodes[c.factors[1]];
    Pair pair = {{}, {a.member, b.member, c.member}};
    for (const int i : list(c.spanned))
        pair.axes.push_back({sizes[i], {a.strides[i], b.strides[i], c.strides[i]}});
    return pair;
}

}  // namespace tuned
