// Products, and runs of a stack's, that fit the cache whole.
#include "algorithms/algorithms.h"
#include "algorithms/convert.h"
#include "algorithms/lookahead.h"
#include "algorithms/straighten.h"
#include "runtime/scratch.h"

namespace tuned {
namespace {

void multiply_straight(const Schedule& schedule, const Product& product, const Matrix& a,
                       const Matrix& b) {
    const Tiling& tiling = schedule.tiling;
    NextBlock next;
    if (tiling.burst > 0 && product.followed) {
        const Index size = tiling.kernels->size;
        if (!product.has_a_within_b())
            next.add_following(product.a, product.count, product.m, product.k, size);
        next.add_following(product.b, product.count, product.k, product.n, size);
        if (schedule.fetches_result(product))
            next.add_following(product.c, product.count, product.m, product.n, size);
    }
    multiply_tiles(tiling, product, in_place(a, tiling.mr), in_place(b.transposed(), tiling.nr),
                   next.spread_over(tiling, product));
}

void multiply_converted(const Schedule& schedule, const Product& product) {
    const Tiling& tiling = schedule.tiling;
    const Kernels& kernels = *tiling.kernels;
    const Index m = product.m, n = product.n, k = product.k, size = kernels.size;
    Matrix a = product.a, b = product.b;
    const Layouts layouts = layouts_of(product, size);
    const bool a_is_straight = layouts.reads_a(tiling.dots);
    const bool b_is_straight = layouts.reads_b(tiling.dots);
    if (a_is_straight && b_is_straight) return multiply_straight(schedule, product, a, b);

    const Index count = product.count;
    const Index a_bytes = a_is_straight ? 0 : round_up(count * m * k * size, cache_line);
    const Scratch buffer(a_bytes + (b_is_straight ? 0 : count * k * n * size));
    if (!a_is_straight) a = straighten(kernels, count, m, k, a, buffer.data());
    if (!b_is_straight) {
        char* to = buffer.data() + a_bytes;
        b = tiling.dots ? straighten(kernels, count, n, k, b.transposed(), to).transposed()
                        : straighten(kernels, count, k, n, b, to);
    }
    multiply_straight(schedule, product, a, b);
}

}  // namespace

void multiply_small(const Schedule& schedule, const Product& product) {
    if (!schedule.converts_an_operand()) return multiply_converted(schedule, product);
    in_kernel_type(schedule, product,
                   [&](const Product& copy) { multiply_converted(schedule, copy); });
}

}  // namespace tuned
