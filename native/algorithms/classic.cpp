// The textbook algorithms: `standard`, `tiled` and `recursive`.
#include "algorithms/method.h"
#include "runtime/pool.h"

namespace tuned {
namespace {

void multiply_in_cubes(const Method& method, const Product& product, Index side) {
    for (Index i = 0; i < product.m; i += side) {
        for (Index j = 0; j < product.n; j += side) {
            for (Index p = 0; p < product.k; p += side) {
                const Product cube =
                    product.part(block_at(i, side, product.m), block_at(j, side, product.n),
                                 block_at(p, side, product.k));
                if (!cube.is_wanted()) break;
                multiply_small(method, cube);
                checkpoint(cube.m * cube.n * cube.k);
            }
        }
    }
}

struct Halves {
    Span spans[2];
    int count;

    Halves(Index total, bool split)
        : spans{{0, split ? total / 2 : total}, {total / 2, total - total / 2}},
          count(split ? 2 : 1) {}
    const Span* begin() const { return spans; }
    const Span* end() const { return spans + count; }
};

bool exceeds_by_half(Index x, Index y) { return 2 * x > 3 * y; }

}  // namespace

void multiply_standard(const Method& method, const Product& product) {
    constexpr Index columns_at_once = 4096;
    for (Index i = 0; i < product.m; ++i) {
        for (Index j = 0; j < product.n; j += columns_at_once) {
            for (Index p = 0; p < product.k; p += method.chain) {
                const Product part = product.part({i, 1}, block_at(j, columns_at_once, product.n),
                                                  block_at(p, method.chain, product.k));
                for (Index item = 0; item < part.count; ++item) {
                    method.kernels->standard(1, part.n, part.k, part.a.at(0, 0, item),
                                             part.b.at(0, 0, item), part.c.at(0, 0, item),
                                             part.update);
                }
                checkpoint(part.n * part.k * method.kernels->lanes);  // each takes a whole vector
            }
        }
    }
}

void multiply_tiled(const Method& method, const Product& product) {
    multiply_in_cubes(method, product, method.tile);
}

void multiply_recursive(const Method& method, const Product& product) {
    const Index m = product.m, n = product.n, k = product.k;
    if (std::max({m, n, k}) <= method.cutoff)
        return multiply_in_cubes(method, product, method.leaf);
    const bool tall = exceeds_by_half(m, n), flat = exceeds_by_half(n, m);
    const bool split_depth = flat ? exceeds_by_half(k, m) : !exceeds_by_half(m, k);
    for (const Span rows : Halves(m, !flat && m > 1)) {
        for (const Span columns : Halves(n, !tall && n > 1)) {
            for (const Span depth : Halves(k, split_depth && k > 1)) {
                const Product part = product.part(rows, columns, depth);
                if (part.is_wanted()) multiply_recursive(method, part);
            }
        }
    }
}

}  // namespace tuned
