#include "algorithms/part.h"

#include <cstring>

#include "runtime/pool.h"
#include "runtime/scratch.h"

namespace tuned {
namespace {

Matrix dense(char* data, const Product& product, Index size) {
    return {data, product.n * size, size, product.m * product.n * size};
}

// Lets `compute` work on a result of the kernels' type with contiguous rows, staged if c is not.
template <class Compute>
void through_sums(const Route& route, const Product& product, const Compute& compute) {
    const Index size = route.kernels->size;
    if (!route.store && has_contiguous_rows(product.c, product.n, size)) return compute(product);
    for_each_result_block(product, copy_budget(product, size), [&](const Product& block) {
        const Index m = block.m, n = block.n, bytes = block.count * m * n * size;
        const Scratch sums(bytes);
        Product staged = block;
        staged.c = dense(sums.data(), block, size);
        staged.followed = false;
        if (route.store) {
            // Sums that are skipped get converted too, and must not raise flags.
            if (block.is_triangular()) std::memset(sums.data(), 0, bytes);
            staged.update = {};
            compute(staged);
            const Matrix c = n > 1 ? block.c : block.c.transposed();
            for_each_line(c, block.count, n > 1 ? m : 1, n > 1 ? n : m,
                          [&](char* to, Index length, Index index) {
                              route.store(length, sums.data() + index * size, to, c.column,
                                          block.update);
                          });
            return;
        }
        for (Index item = 0; block.update.keep && item < block.count; ++item) {
            route.copy(m, n, block.c.at(0, 0, item), staged.c.at(0, 0, item));
        }
        compute(staged);
        for (Index item = 0; item < block.count; ++item) {
            route.copy(m, n, staged.c.at(0, 0, item), block.c.at(0, 0, item));
        }
    });
}

void add_to_result(const Kernels& kernels, const Product& product, const Matrix& sums) {
    for (Index i = 0; i < product.m; ++i) {
        const Index j = std::clamp<Index>(i + product.diagonal, 0, product.n);
        char* c = product.c.at(i, j).data;
        kernels.combine(product.n - j, sums.at(i, j).data, c, c, Update{}.continued());
    }
}

// The first slab goes to the result. The others are added in order, whoever computed them.
void multiply_in_slabs(const Recipe& recipe, const Product& product) {
    constexpr Index block_bytes = 4 << 20, wave_bytes = 16 << 20, longest_wave = 1024;
    if (product.k <= recipe.slab) return multiply_converting(recipe, product);
    const Kernels& kernels = *recipe.method.kernels;
    const Index slabs = divide_up(product.k, recipe.slab);
    for_each_result_block(product, block_bytes / kernels.size, [&](const Product& block) {
        // Threads must not write to one pair of cache lines.
        const Index bytes = round_up(block.m * block.n * kernels.size, 2 * cache_line);
        const Index wave =
            recipe.slab_threads > 1 ? std::min({slabs, wave_bytes / bytes, longest_wave}) : 1;
        const Scratch partial(wave * bytes);
        const auto sums = [&](Index s) {
            return dense(partial.data() + s * bytes, block, kernels.size);
        };
        for (Index first = 0; first < slabs; first += wave) {
            const Index count = std::min(wave, slabs - first);
            run_parts(recipe.slab_threads, count, [&](Index s) {
                Product slab =
                    block.slab(block_at((first + s) * recipe.slab, recipe.slab, block.k));
                if (first + s > 0) {
                    slab.c = sums(s);
                    slab.update.keep = false;
                }
                multiply_converting(recipe, slab);
            });
            for (Index s = first == 0; s < count; ++s) add_to_result(kernels, block, sums(s));
        }
    });
}

}  // namespace

void multiply_part(const Recipe& recipe, const Product& product) {
    through_sums(*recipe.route, product,
                 [&](const Product& sums) { multiply_in_slabs(recipe, sums); });
}

void scale_result(const Route& route, const Product& product) {
    const Kernels& kernels = *route.kernels;
    Product scaled = product;
    scaled.update.alpha = nullptr;
    through_sums(route, scaled, [&](const Product& block) {
        for (Index i = 0; i < block.m; ++i) {
            char* row = block.c.at(i, 0).data;
            if (block.update.keep)
                kernels.combine(block.n, row, row, row, {block.update.beta});
            else
                std::memset(row, 0, block.n * kernels.size);
            checkpoint(block.n * kernels.lanes);
        }
    });
}

}  // namespace tuned
