// The one decision: from a call, a plan and a machine to a complete schedule. Running a product and
// explaining it both start here. It reads no element, no clock and no global state.
#pragma once
#include "dispatch/machine.h"
#include "dispatch/parameters.h"
#include "dispatch/problem.h"
#include "dispatch/routes.h"
#include "dispatch/shape.h"
#include "dispatch/summation.h"

namespace tuned {

// The call gives its own thread limit. `widths` is what a scan of its entries found, or null.
Schedule decide(const tuned_call& call, const tuned_plan& plan, const Machine& machine,
                const OperandWidths* widths);

// The call's work, turned the way that the schedule takes it.
inline void turn(Work& work, const Schedule& schedule) {
    if (schedule.transposes) work.transpose();
    if (schedule.unfolds) work.unfold_rows();
}

inline bool is_tiny(const tuned_call& call) {
    return call.axis_count == 0 && is_tiny(call.m, call.n, call.k) && call.m * call.n * call.k > 0;
}

// decide()'s first step, for a tiny call with a plain plan, which takes less time than weighing
// ways to compute it would. False if the kernels cannot take the call as it is.
inline bool decide_tiny(const tuned_call& call, const Product& product, tuned_isa isa,
                        Schedule& schedule) {
    const Route& route = plain_route(call.dtype, call.mode, isa);
    const Kernels& kernels = *route.kernels;
    const Index m = product.m, n = product.n;
    if (route.convert || code_of(call.c_storage) || product.k == 0 ||
        !has_contiguous_rows(product.c, n, route.size))
        return false;
    const Conversions& own = schedule.conversions = conversions_for(route, call);
    const Order order = {chain_of(call), is_reproducible(call)};
    // NumPy sums a vector's products in many lanes, which is more accurate as well as faster.
    const bool dots = std::min(m, n) == 1 && product.k >= 8 && !order.is_fixed &&
                      product.a.column == own.a.size && product.b.row == own.b.size;
    // A bigger skinny product that lies the wrong way repays a search for its form.
    if (const Index side = std::max(m, n);
        side * product.k > (n == 1 ? 1024 : 2048) && side >= 16 * std::min(m, n) && !dots &&
        (n == 1 ? product.a.column != own.a.size : product.b.column != own.b.size))
        return false;
    const TileShape tile =
        dots ? tile_for_dots(kernels, m, n, any_tile) : tile_for_rows(kernels, m, n, any_tile);
    schedule.path = TUNED_PATH_TINY;
    schedule.route = &route;
    schedule.transposes = false;
    set_tiling(schedule.tiling, kernels, dots, tile, order);
    return true;
}

}  // namespace tuned
