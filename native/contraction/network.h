// A contraction as a tree of steps. Each node is a tensor, and its number is the tensor's slot.
#pragma once
#include "contraction/task.h"

namespace tuned {

using Indices = uint64_t;  // a set of them
using Order = ShortList<int>;

constexpr Indices only(int index) { return Indices{1} << index; }

struct Node {
    Member member;
    Indices indices;
    ShortList<Index> strides;  // by index; empty until a temporary is laid out
    int factors[2] = {-1, -1};
    Indices spanned = 0;    // by the step that makes it
    bool is_ready = false;  // whether it is an operand, or is computed already
};

// The operands come first, then the number 1, and last the result.
struct Network {
    // No size is 0.
    explicit Network(const tuned_contraction& contraction);

    int result() const { return int(nodes.size()) - 1; }
    bool is_one_step() const { return nodes[nodes.size() - 2].is_ready; }
    Order list(Indices indices) const;  // leaves out those of size 1
    double elements(Indices indices) const;
    double bytes(int node) const;

    // Of a temporary or a stage: dense, with the first of these indices outermost.
    void lay_out(int node, const Order& order);

    // A node's indices, with the longest stride first.
    Order order_of(int node) const;

    // The step that makes a node. All three must be laid out.
    Pair pair_for(int node) const;

    ShortList<Index> sizes;
    std::vector<Node> nodes;
    double most_elements;  // of a temporary
};

}  // namespace tuned
