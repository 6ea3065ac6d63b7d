// Makes a plan concrete for one product: what it leaves out is derived from the shape and the host.
#pragma once
#include "algorithms/parallel.h"
#include "dispatch/shape.h"

namespace tuned {

struct Job {
    const Route* route;
    Product product;
    Stack stack;
    bool symmetric;
    bool reproducible;
    Index chain;  // from longest_chain()
    int thread_limit;

    void transpose() {
        product = product.transposed();
        for (int i = 0; i < stack.axis_count; ++i)
            std::swap(stack.axes[i].a_stride, stack.axes[i].b_stride);
    }
};

// How many products are summed in one register before the sum is added to the result. Rounding
// error grows with it, and NumPy spreads the sums of vectors and small results over many lanes.
constexpr Index longest_chain(Index m, Index n, bool reproducible) {
    if (m == 1 || n == 1) return 64;
    return reproducible || m <= 1200 / n ? 128 : 512;
}

// May transpose the job's product. Fills in the plan with what it derives.
Schedule schedule(Job& job, tuned_plan& plan, const tuned_host& on);

// The two halves of that, for a product that lies as it will be computed.
Method choose_method(const Job& job, const Shape& shape, tuned_plan& plan, const tuned_host& on);
Sharing choose_sharing(const Job& job, double cycles, tuned_plan& plan, Recipe& recipe);

}  // namespace tuned
