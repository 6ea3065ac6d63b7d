// Chooses how many threads a product gets, and how it is cut among them.
#include <cmath>
#include <numeric>

#include "dispatch/parameters.h"
#include "dispatch/schedule.h"

namespace tuned {
namespace {

constexpr double cycles_a_microsecond = 4000, bytes_a_cycle = 32;
constexpr Index default_thread_work = 2, default_parts = 4;
constexpr Index run_bytes = 24 << 10;  // of a stack's matrices, which then stay in L1
constexpr Index mirrored_side = 512;   // a block this size is still in cache when it is mirrored

// The cut that adds least traffic: each cut of m reads B again, of n reads A, and of k writes C.
Split cheapest_split(const Job& job, const Method& method, Index slab, int threads) {
    const Product& product = job.product;
    if (job.stack.size >= 2 * threads || job.stack.size == threads) return split_stack;
    const double result_bytes = double(product.m) * product.n * method.kernels->size;
    const bool has_slabs = !job.reproducible || product.k >= threads * slab;
    if (has_slabs &&
        product.k >= (!method.across  ? 8
                      : product.m > 2 ? 2
                                      : 0.125) *
                         std::max(product.m, product.n) &&
        result_bytes <= (2 << 20))
        return split_k;
    // Strips as wide as a block repeat no packing of B.
    if (method.pack_b && !method.pack_a && product.n >= threads * method.nc) return split_n;
    return product.n > product.m ? split_n : split_m;
}

// Cuts the result into a block for each thread, and then into up to `spare` times as many. The
// first cut is along `first`; later ones keep the blocks square unless `only_first`.
void cut_result(const Product& product, const Method& method, Index threads, Index spare,
                Split first, bool only_first, Sharing& sharing) {
    Index row_parts = 1, column_parts = 1;
    for (Index factor = 2; threads > 1; threads /= factor) {
        while (threads % factor != 0) ++factor;
        const Index rows = product.m / row_parts, columns = product.n / column_parts;
        const bool uncut = row_parts * column_parts == 1;
        const bool cuts_rows = uncut || only_first ? first == split_m : rows >= columns;
        (cuts_rows ? row_parts : column_parts) *= factor;
    }
    // A part packs the other operand again, which only a long one can afford.
    constexpr Index repays_packing = 1024;
    const Index least_rows = method.pack_b ? repays_packing : method.mc;
    const Index least_columns =
        method.pack_a ? repays_packing : std::max(2 * method.nc, 4 * method.nr);
    Index& parts = first == split_m ? row_parts : column_parts;
    const Index most = first == split_m ? product.m / std::max(least_rows, 4 * method.mr)
                                        : product.n / least_columns;
    parts *= std::clamp<Index>(most / parts, 1, spare);
    sharing.rows = Cut(product.m, row_parts, method.mr);
    sharing.columns = Cut(product.n, column_parts, method.nr);
}

// How many matrices of the stack go through the kernels together.
Index run_length(const Job& job, const Recipe& recipe, double bytes) {
    const Product& product = job.product;
    const Method& method = recipe.method;
    if (job.stack.size == 1 || method.panel || product.k > recipe.slab) return 1;
    // Matrices of one tile each are read once, so they need not stay in the cache.
    const bool is_one_tile = method.is_one_block && product.m <= method.mr &&
                             product.n <= method.nr && !job.route->convert &&
                             product.c.column == job.route->size;
    return std::max<Index>(Index(run_bytes / bytes), is_one_tile ? 8 : 1);
}

// Threads take slabs of k. Each slab but the first costs a pass over the result.
void cut_depth(const Job& job, int threads, Index spare, Recipe& recipe) {
    constexpr Index repays_pass = 4096;
    const Index k = job.product.k,
                parts = threads * std::clamp<Index>(k / threads / repays_pass, 1, spare);
    if (!job.reproducible)
        recipe.slab = even_block(k, std::min(recipe.slab, divide_up(k, parts)), 32);
    recipe.slab_threads = int(std::min<Index>(threads, divide_up(k, recipe.slab)));
}

// Into at least `parts` square blocks of the upper triangle.
void cut_triangle(const Product& product, const Method& method, Index parts, Sharing& sharing) {
    const Index side = product.k >= mirrored_side ? 2 * mirrored_side : mirrored_side;
    const Index across = parts > 1 ? Index(std::ceil(std::sqrt(3.0 * parts))) : 1;
    sharing.rows = sharing.columns =
        Cut(product.m, std::max(across, divide_up(product.m, side)), method.nr);
}

}  // namespace

Sharing choose_sharing(const Job& job, double cycles, tuned_plan& plan, Recipe& recipe) {
    const Product& product = job.product;
    const Method& method = recipe.method;
    const double bytes = elements_of(product.m, product.n, product.k) * method.kernels->size;
    const double microseconds =
        job.stack.size / cycles_a_microsecond *
        std::max(job.symmetric ? cycles / 2 : cycles, bytes / bytes_a_cycle);
    Sharing sharing = {1,
                       1000 * microseconds,
                       job.stack.size,
                       product.m,
                       product.n,
                       run_length(job, recipe, bytes),
                       false,
                       false};
    // Tiles along rows are symmetric as they come, and for a small product a copy saves nothing.
    sharing.mirrors = job.symmetric && (method.dots || (sharing.run == 1 && product.k >= 16) ||
                                        method.algorithm == TUNED_ALGORITHM_RECURSIVE);

    fill(plan.thread_work, default_thread_work);
    const double worth = plan.thread_work > 0 ? microseconds / plan.thread_work : 1e9;
    // The caller hands work to one thread after another, so each further one needs more of it.
    const int threads = int(std::clamp<double>(std::sqrt(2 * worth), 1, job.thread_limit));
    Index parts_a_matrix = 1;
    if (threads > 1) {
        // Spare parts even out unequal cores, but each repeats some set-up.
        fill(plan.parts, default_parts);
        const Index spare = Index(std::clamp<double>(worth / threads / 32, 1, plan.parts));
        const bool given =
            is_given(plan.split) && (plan.split != split_stack || job.stack.size > 1);
        const Split split =
            given ? Split(plan.split) : cheapest_split(job, method, recipe.slab, threads);
        plan.split = split;
        if (split == split_k) {
            cut_depth(job, threads, spare, recipe);
            sharing.run = 1;
        } else {
            sharing.threads = threads;
            if (split == split_stack || !given)
                sharing.stack = Cut(job.stack.size, threads * spare);
        }
        if (split == split_m || split == split_n) {
            const Index threads_a_matrix =
                threads / std::gcd<Index>(threads, sharing.stack.parts());
            parts_a_matrix = threads_a_matrix * spare;
            cut_result(product, method, threads_a_matrix, spare, split, given, sharing);
        }
    }
    if (sharing.mirrors) cut_triangle(product, method, parts_a_matrix, sharing);
    sharing.may_gather = method.algorithm == TUNED_ALGORITHM_DIRECT && sharing.run > 1 &&
                         !job.route->convert && !sharing.mirrors;
    return sharing;
}

}  // namespace tuned
