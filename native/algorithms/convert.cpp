// Converts operands to the kernels' type, a block at a time.
#include <cstdlib>
#include <cstring>

#include "algorithms/part.h"
#include "runtime/pool.h"
#include "runtime/scratch.h"

namespace tuned {
namespace {

// Returns a dense copy of x, which is lines by depth, that lies the same way as x does.
Matrix convert(const Route& route, const Matrix& x, Index count, Index lines, Index depth,
               char* to) {
    const Index size = route.kernels->size, group = route.kernels->group;
    const Index steps = divide_up(depth, group);
    const bool along_depth = steps > 1 && (lines == 1 || (group > 1 && lines < 8) ||
                                           std::abs(x.column) <= std::abs(x.row));
    if (x.next == 0) count = 1;
    const Index next = count > 1 ? lines * steps * size : 0;
    const Matrix copy =
        along_depth ? Matrix{to, steps * size, size, next} : Matrix{to, size, lines * size, next};
    if (group == 1) {
        const Matrix from = along_depth ? x : x.transposed();
        for_each_line(from, count, along_depth ? lines : depth, along_depth ? depth : lines,
                      [&](const char* line, Index length, Index index) {
                          route.convert(length, line, from.column, 1, 0, to + index * size);
                      });
        return copy;
    }
    const Index whole = depth / group, rest = depth % group;
    for (Index item = 0; item < count; ++item) {
        const auto gather = [&](Index line, Index step, Index length, Index stride, Index filled) {
            route.convert(length, x.at(line, step * group, item).data, stride, filled, x.column,
                          copy.at(line, step, item).data);
        };
        for (Index line = 0; along_depth && line < lines; ++line) {
            gather(line, 0, whole, group * x.column, group);
            if (rest) gather(line, whole, 1, 0, rest);
        }
        for (Index step = 0; !along_depth && step < steps; ++step) {
            gather(0, step, lines, x.row, step < whole ? group : rest);
        }
    }
    return copy;
}

bool is_all_true(const Product& product) {
    for (Index i = 0; i < product.m; ++i) {
        const auto* row = reinterpret_cast<const uint32_t*>(product.c.at(i, 0).data);
        const Index first = std::clamp<Index>(i + product.diagonal, 0, product.n);
        if (std::find(row + first, row + product.n, 0u) != row + product.n) return false;
    }
    return true;
}

}  // namespace

void multiply_converting(const Recipe& recipe, const Product& product) {
    const Route& route = *recipe.route;
    if (!route.convert) return run_algorithm(recipe.method, product);
    const Index size = route.kernels->size, group = route.kernels->group;
    const Index m = product.m, n = product.n, k = product.k, count = product.count;

    constexpr Index step_unit = 128;  // whole chains of reproducible mode
    const Index budget = copy_budget(product, size);
    const Index least_steps = std::min(m, n) < 128 ? step_unit : 4 * step_unit;
    const Index steps =
        even_block(divide_up(k, group), std::max(least_steps, budget / std::max(m, n)), step_unit);
    const Index rows = even_block(m, budget / steps), columns = even_block(n, budget / steps, 64);
    const Scratch a_buffer(count * rows * steps * size), b_buffer(count * columns * steps * size);

    // A dense product of bools is decided by the first few steps, so it starts with few.
    const bool may_saturate = group == 32 && count == 1;
    Index depth = (may_saturate ? std::min<Index>(steps, 2) : steps) * group;
    const auto next_depth = [&](Index last) { return last < step_unit * group ? 8 * last : last; };
    for (Index p = 0; p < k; p += depth, depth = std::min(next_depth(depth), steps * group)) {
        if (may_saturate && p > 0 && is_all_true(product)) return;
        Matrix a = {};
        for (Index j = 0; j < n; j += columns) {
            const Product strip =
                product.part({0, m}, block_at(j, columns, n), block_at(p, depth, k));
            const Matrix b =
                convert(route, strip.b.transposed(), count, strip.n, strip.k, b_buffer.data());
            for (Index i = 0; i < m; i += rows) {
                Product block = strip.part(block_at(i, rows, m), {0, strip.n});
                if (!block.is_wanted()) break;
                if (m > rows || !a.data)
                    a = convert(route, block.a, count, block.m, block.k, a_buffer.data());
                checkpoint((block.m + block.n) * block.k * route.kernels->lanes);
                block.a = a;
                block.b = b.transposed();
                block.k = divide_up(block.k, group);
                run_algorithm(recipe.method, block);
            }
        }
    }
}

}  // namespace tuned
