// Chooses how many threads a product gets, and how it is cut among them.
#include <cmath>

#include "dispatch/parameters.h"
#include "dispatch/schedule.h"

namespace tuned {
namespace {

constexpr double cycles_a_microsecond = 4000, bytes_a_cycle = 32;
constexpr Index default_thread_work = 5, default_parts = 4;
constexpr Index run_bytes = 24 << 10;  // of a stack's matrices, which then stay in L1
constexpr Index mirrored_side = 512;   // a block this size is still in cache when it is mirrored

// The cut that adds least traffic: each cut of m reads B again, of n reads A, and of k writes C.
Split cheapest_split(const Job& job, const Method& method, int threads) {
    const Product& product = job.product;
    if (job.stack.size >= 2 * threads || job.stack.size == threads) return split_stack;
    const double result_bytes = double(product.m) * product.n * method.kernels->size;
    if (product.k >= 4 * std::max(product.m, product.n) && result_bytes <= (2 << 20))
        return split_k;
    return product.n > product.m ? split_n : split_m;
}

// Cuts the result into about `parts` blocks, along `first` until they are no longer the long way.
void cut_result(const Product& product, const Method& method, Index parts, Split first,
                bool only_first, Sharing& sharing) {
    Index row_parts = 1, column_parts = 1;
    for (Index factor = 2; parts > 1; parts /= factor) {
        while (parts % factor != 0) ++factor;
        const Index rows = product.m / row_parts, columns = product.n / column_parts;
        const bool uncut = row_parts * column_parts == 1;
        const bool cuts_rows = uncut || only_first ? first == split_m : rows >= columns;
        (cuts_rows ? row_parts : column_parts) *= factor;
    }
    sharing.rows = round_up(divide_up(product.m, row_parts), method.mr);
    sharing.columns = round_up(divide_up(product.n, column_parts), method.nr);
}

}  // namespace

Sharing choose_sharing(const Job& job, double cycles, tuned_plan& plan, Recipe& recipe) {
    const Product& product = job.product;
    const Method& method = recipe.method;
    const Index m = product.m, n = product.n, k = product.k;
    const double bytes = elements_of(m, n, k) * method.kernels->size;

    Sharing sharing = {1, 0, job.stack.size, m, n, 1, false, false};
    if (2 * bytes <= run_bytes && k <= recipe.slab && !method.panel)
        sharing.run = Index(run_bytes / bytes);
    // Rows of small tiles are symmetric as they come, and skipping half saves less than a copy
    // costs.
    sharing.mirrors = job.symmetric && (method.dots || (sharing.run == 1 && k >= 16) ||
                                        method.algorithm == TUNED_ALGORITHM_RECURSIVE);

    sharing.may_gather = method.algorithm == TUNED_ALGORITHM_DIRECT && sharing.run > 1 &&
                         !job.route->convert && !sharing.mirrors;

    const double work = job.stack.size *
                        std::max(job.symmetric ? cycles / 2 : cycles, bytes / bytes_a_cycle) /
                        cycles_a_microsecond;
    sharing.nanoseconds = 1000 * work;
    plan.thread_work = int32_t(given_or(plan.thread_work, default_thread_work));
    const double worth = plan.thread_work > 0 ? work / plan.thread_work : 1e9;
    const int threads = int(std::clamp<double>(worth, 1, job.thread_limit));
    Index parts = 1;
    if (threads > 1) {
        // Spare parts even out unequal cores, but each repeats some packing and set-up.
        plan.parts = int32_t(given_or(plan.parts, default_parts));
        parts = threads * Index(std::clamp<double>(worth / threads / 32, 1, plan.parts));
        const bool given =
            is_given(plan.split) && (plan.split != split_stack || job.stack.size > 1);
        const Split split = given ? Split(plan.split) : cheapest_split(job, method, threads);
        plan.split = split;
        if (split == split_k) {
            if (!job.reproducible)
                recipe.slab = even_block(k, std::min(recipe.slab, divide_up(k, parts)), 32);
            recipe.slab_threads = int(std::min<Index>(threads, divide_up(k, recipe.slab)));
            sharing.run = parts = 1;
        } else {
            sharing.threads = threads;
            if (split == split_stack || !given) sharing.items = divide_up(job.stack.size, parts);
            parts = split == split_stack
                        ? 1
                        : divide_up(parts, divide_up(job.stack.size, sharing.items));
            if (!sharing.mirrors) cut_result(product, method, parts, split, given, sharing);
        }
    }
    if (sharing.mirrors) {
        const Index across = parts > 1 ? Index(std::ceil(std::sqrt(3.0 * parts))) : 1;
        const Index side =
            std::min(divide_up(m, across), k >= mirrored_side ? 2 * mirrored_side : mirrored_side);
        sharing.rows = sharing.columns = even_block(m, side, method.nr);
    }
    return sharing;
}

}  // namespace tuned
