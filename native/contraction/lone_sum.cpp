#include "contraction/lone_sum.h"

#include "contraction/sweep_kernels.h"
#include "runtime/host.h"

namespace tuned {
namespace {

constexpr Index most_terms = 1 << 15;  // which need no slabs

}  // namespace

bool compute_lone_sum(const tuned_contraction& whole) {
    const tuned_dtype dtype = whole.result.dtype;
    if (whole.operand_count != 2 || whole.plan || whole.mode == TUNED_MODE_REPRODUCIBLE)
        return false;
    const tuned_tensor &a = whole.operands[0], &b = whole.operands[1];
    if (a.dtype != dtype || b.dtype != dtype || held_as(dtype) != dtype) return false;
    Axes axes;
    for (int i = 0; i < whole.index_count; ++i) {
        if (whole.result.strides[i] != 0 || whole.sizes[i] == 0) return false;
        if (whole.sizes[i] > 1) axes.push_back({whole.sizes[i], {a.strides[i], b.strides[i], 0}});
    }
    if (axes.size() > 1) axes = merged(axes);
    if (axes.size() != 1 || axes[0].size > most_terms) return false;

    const auto [terms, strides] = axes[0];
    const Index size = size_of(dtype);
    const Route& route = plain_route(dtype, whole.mode, host.isa);
    const SweepKernels& kernels = sweep_kernels(route, dtype);
    const bool is_dense = strides[role_a] == size && strides[role_b] == size;
    const Index lanes = is_dense ? route.kernels->lanes : 1;
    const Index stretch = sweep_chain * sweep_vectors * lanes;
    SweepRun run;
    run.c = whole.result.data;
    run.a_along = strides[role_a];
    run.b_along = strides[role_b];
    run.depth = run.chain = run.count = run.width = 1;
    run.c_along = run.a_step = run.b_step = run.a_next = run.b_next = run.c_next = 0;
    run.a_ahead = run.b_ahead = run.c_ahead = 0;
    run.is_in_order = false;
    run.conjugates_a = a.conjugated;
    run.conjugates_b = b.conjugated;
    for (Index done = 0; done < terms; done += stretch) {
        run.a = a.data + done * run.a_along;
        run.b = b.data + done * run.b_along;
        run.length = std::min(stretch, terms - done);
        run.keep = done > 0;
        (is_dense ? kernels.vectors : kernels.strided).joined[false](run);
    }
    return true;
}

}  // namespace tuned
