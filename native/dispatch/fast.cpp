#include "dispatch/fast.h"

#include <cstring>

#include "algorithms/balance.h"
#include "dispatch/parameters.h"

namespace tuned {
namespace {

constexpr Index default_levels = 2;
constexpr Index least_copied = 1280;  // in every dimension, to repay scaled copies of the operands

// A level costs passes over memory, which weigh the more the faster the kernels are.
Index default_cutoff(const tuned_host& on) { return on.isa == TUNED_ISA_AVX512 ? 1500 : 1000; }

// In eighths of a tile's rows. Integers multiply more slowly than they add on every CPU.
Index default_paired(const Kernels& kernels, const tuned_host& on) {
    const bool many_registers = kernels.tile_rows[most_tile_vectors - 1] > 2;
    return !kernels.rounds ? 8 : on.separate_adders && many_registers ? 5 : 0;
}

// The least size of every dimension at which pairing alone repays its passes over the operands.
Index least_paired(const Kernels& kernels, int threads, const tuned_host& on) {
    // Without AVX-512, multiplying 64-bit integers takes several instructions.
    if (!kernels.rounds && kernels.size == 8 && on.isa != TUNED_ISA_AVX512) return 448;
    return kernels.rounds && threads == 1 ? 512 : 1280;
}

const PairedKernel& tile_for(const FastKernels& fast, Index eighths) {
    const PairedKernel* tile = fast.tiles + fast.tile_count - 1;
    while (8 * tile->paired_rows > eighths * tile->rows) --tile;
    return *tile;
}

template <class Unsigned>
bool multiply_exactly(const FastMethod& method, const Product& product) {
    Unsigned alpha = 1;
    if (product.update.alpha) std::memcpy(&alpha, product.update.alpha, sizeof alpha);
    multiply_strassen<Unsigned>(method, product, {1, 1, alpha});
    return true;
}

}  // namespace

std::optional<FastMethod> choose_fast_method(Job& job, tuned_mode mode, tuned_plan& plan,
                                             const tuned_host& on) {
    const Kernels& kernels = *job.route->kernels;
    const Product& product = job.product;
    if (kernels.fast.tile_count == 0 || job.route->convert || job.symmetric) return {};
    if (kernels.rounds && mode != TUNED_MODE_FAST) return {};
    const Index algorithm = given_or(plan.algorithm, TUNED_ALGORITHM_PACKED);
    if (!is_blocked(algorithm)) return {};

    const Index side = std::min({product.m, product.n, product.k});
    const Index cutoff = given_or(plan.strassen_cutoff, default_cutoff(on));
    const Index most_levels = given_or(plan.strassen_depth, default_levels);
    int levels = 0;
    while (levels < most_levels && side >> (levels + 1) >= cutoff) ++levels;
    const Index paired = given_or(plan.paired, default_paired(kernels, on));
    const PairedKernel& tile = tile_for(kernels.fast, paired);
    if (levels == 0 &&
        (tile.paired_rows == 0 || side < least_paired(kernels, job.thread_limit, on)))
        return {};

    const Shape shape = shape_of(*job.route, product);
    if (!(shape.a_rows || shape.a_columns) || !(shape.b_rows || shape.b_columns)) return {};
    if (!shape.c_rows && !shape.c_columns) return {};
    if (!shape.c_rows) job.transpose();

    const Index nr = tile.vectors * kernels.lanes;
    const Index kc = std::clamp<Index>(given_or(plan.kc, on.l2_bytes / 1200), 2, 2048);
    const Index nc = std::max(nr, given_or(plan.nc, on.l2_bytes / 2 / (kc * kernels.size)));
    plan = default_plan;
    plan.algorithm = int32_t(algorithm);
    plan.kc = int32_t(kc);
    plan.nc = int32_t(nc);
    plan.strassen_cutoff = int32_t(cutoff);
    plan.strassen_depth = levels;
    plan.paired = int32_t(paired);
    // Threads meet after each block, so each needs a good share of one.
    const Index worth =
        std::max<Index>(2, (product.m >> levels) * (product.n >> levels) / (192 * 192));
    return FastMethod{job.route, &tile, levels,
                      kc,        nc,    int(std::min<Index>(job.thread_limit, worth))};
}

bool multiply_fast(const FastMethod& method, const Product& product) {
    const Kernels& kernels = *method.route->kernels;
    if (!kernels.rounds) {
        return (kernels.size == 4 ? multiply_exactly<uint32_t>
                                  : multiply_exactly<uint64_t>)(method, product);
    }
    const bool may_copy =
        method.levels > 0 || std::min({product.m, product.n, product.k}) >= least_copied;
    return (kernels.size == 4 ? multiply_balanced<float>
                              : multiply_balanced<double>)(method, product, may_copy);
}

}  // namespace tuned
