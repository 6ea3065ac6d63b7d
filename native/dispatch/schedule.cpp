#include "dispatch/schedule.h"

#include <cstdlib>
#include <utility>

#include "algorithms/gathering.h"
#include "dispatch/parameters.h"

namespace tuned {
namespace {

// Sets plan.form if it is left out, and returns the cycles that it should take.
double choose_form(const Job& job, const Shape& shape, tuned_plan& plan) {
    const Kernels& kernels = *job.route->kernels;
    if (plan.algorithm != TUNED_ALGORITHM_DIRECT) plan.form = form_rows;
    // Lanes along k would change the order of summation, and a triangle has no transpose.
    const bool allowed[] = {true, !job.symmetric, !job.reproducible};
    if (is_given(plan.form) && !allowed[plan.form]) plan.form = TUNED_LEFT_OUT;
    const auto cycles_of = [&](int32_t form) {
        if (form == form_dots) return cycles_by_dots(kernels, shape);
        return cycles_by_rows(kernels, form == form_rows ? shape : shape.transposed());
    };
    if (is_given(plan.form)) return cycles_of(plan.form);
    plan.form = form_rows;
    double least = cycles_of(form_rows);
    if (shape.a_rows && shape.b_rows && shape.c_rows && shape.n % kernels.lanes == 0 && shape.m > 1)
        return least;
    for (const Form form : {form_columns, form_dots}) {
        if (!allowed[form] || (form == form_dots && !shape.a_rows && !shape.b_columns)) continue;
        if (const double cycles = cycles_of(form); cycles < least) {
            least = cycles;
            plan.form = form;
        }
    }
    return least;
}

// A long list of short rows, such as points, fills more lanes as a stack of single rows.
void unfold_short_rows(Job& job, const tuned_host& on) {
    constexpr Index least_rows = 2048;
    Product& product = job.product;
    const Kernels& kernels = *job.route->kernels;
    const Index n = product.n, k = product.k;
    if (job.stack.size > 1 || product.m < least_rows || job.route->convert) return;
    if (n == 1 || 2 * n > kernels.lanes || 2 * k > kernels.lanes) return;
    Job unfolded = job;
    unfolded.stack.axes[0] = {product.m, product.a.row, 0, product.c.row};
    unfolded.stack.axis_count = 1;
    unfolded.stack.size = std::exchange(unfolded.product.m, 1);
    // Tiles prefetch better, so from memory only a large group wins.
    const bool is_cached = elements_of(product.m, n, k) * kernels.size <= on.l2_bytes;
    if (gathered_group(kernels, unfolded.stack, unfolded.product) >= (is_cached ? 4 : 8))
        job = unfolded;
}

// The steps of k after which the method adds to the result.
Index steps_between_updates(const Method& method) {
    switch (method.algorithm) {
        case TUNED_ALGORITHM_STANDARD:
            return method.chain;
        case TUNED_ALGORITHM_TILED:
            return std::min(method.chain, method.tile);
        case TUNED_ALGORITHM_RECURSIVE:
            return std::min({method.chain, method.leaf, method.cutoff});
        default:
            return std::min(method.chain, method.kc);
    }
}

}  // namespace

Schedule schedule(Job& job, tuned_plan& plan, const tuned_host& on) {
    // Only these two can cut k where the documented order of summation does.
    const bool blocks_fit = !job.reproducible || plan.algorithm == TUNED_ALGORITHM_PACKED;
    if (!is_given(plan.algorithm) || !blocks_fit) plan.algorithm = TUNED_ALGORITHM_DIRECT;

    // Kernels write rows, so take the result the way round that has them, and long.
    Product& product = job.product;
    const Matrix& c = product.c;
    const bool by_columns =
        product.n == 1 ? c.row == job.route->size && plan.algorithm == TUNED_ALGORITHM_DIRECT
                       : product.m > 1 && std::abs(c.row) < std::abs(c.column);
    if (by_columns) job.transpose();
    if (plan.algorithm == TUNED_ALGORITHM_DIRECT && !is_given(plan.form))
        unfold_short_rows(job, on);
    Shape shape = shape_of(*job.route, product);
    const double cycles = choose_form(job, shape, plan);
    if (plan.form == form_columns) {
        job.transpose();
        shape = shape.transposed();
    }

    const Method method = choose_method(job, shape, plan, on);
    constexpr Index reproducible_slab = 16384, updates_in_slab = 256;
    Index slab =
        job.reproducible ? reproducible_slab : updates_in_slab * steps_between_updates(method);
    if (!method.kernels->rounds) slab = unbounded;
    Recipe recipe = {job.route, method, slab, 1};
    const Sharing sharing = choose_sharing(job, cycles, plan, recipe);
    return {recipe, sharing};
}

}  // namespace tuned
