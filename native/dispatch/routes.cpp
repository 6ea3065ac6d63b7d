#include "dispatch/routes.h"

#include <cstdlib>

#include "algorithms/part.h"
#include "dispatch/problem.h"
#include "runtime/host.h"
#include "runtime/pool.h"

namespace tuned {

// clang-format off
namespace baseline { extern const Routes routes; }
namespace round_once { extern const Routes routes; }
namespace neon { extern const Routes routes; }
namespace avx2 { extern const Routes routes; }
namespace avx512 { extern const Routes routes; }
// clang-format on

namespace {

const IntegerRoutes& integer_routes(tuned_dtype dtype, tuned_isa isa) {
    return routes_of(isa).integers[__builtin_ctzll(size_of(dtype))];
}

const Route* pairs_route(const IntegerRoutes& routes, const tuned_host& on) {
    if (on.vnni && routes.vnni_pairs.kernels) return &routes.vnni_pairs;
    return routes.pairs.kernels ? &routes.pairs : nullptr;
}

const Route* quads_route(const IntegerRoutes& routes, const tuned_host& on) {
    return on.vnni && routes.vnni_quads.kernels ? &routes.vnni_quads : pairs_route(routes, on);
}

int bits_in(uint64_t value) { return value ? 64 - __builtin_clzll(value) : 0; }

// Stops looking once the entries are known to need more than `most_bits`.
void scan_matrix(Scan scan, Matrix x, Index count, Index rows, Index columns, int most_bits,
                 Widths& widths) {
    constexpr Index stretch = 4096;
    if (columns == 1 || (rows > 1 && std::abs(x.row) < std::abs(x.column))) {
        x = x.transposed();
        std::swap(rows, columns);
    }
    for_each_line(x, x.next ? count : 1, rows, columns, [&](const char* line, Index length, Index) {
        for (Index j = 0; j < length && bits_in(widths.magnitudes) <= most_bits; j += stretch) {
            scan(std::min(stretch, length - j), line + j * x.column, x.column, widths);
            checkpoint(16 * std::min(stretch, length - j));
        }
    });
}

}  // namespace

const Routes& routes_of(tuned_isa isa) {
    switch (isa) {
#ifdef TUNED_HAS_AVX512
        case TUNED_ISA_AVX512:
            return avx512::routes;
#endif
#ifdef TUNED_HAS_AVX2
        case TUNED_ISA_AVX2:
            return avx2::routes;
#endif
#ifdef TUNED_HAS_NEON
        case TUNED_ISA_NEON:
            return neon::routes;
#endif
        default:
            return baseline::routes;
    }
}

const Route& plain_route(tuned_dtype dtype, tuned_mode mode, tuned_isa isa) {
    const bool must_fuse = mode == TUNED_MODE_REPRODUCIBLE && isa == TUNED_ISA_BASELINE;
    const Routes& floats = must_fuse ? round_once::routes : routes_of(isa);
    switch (dtype) {
        case TUNED_FLOAT64:
            return floats.float64;
        case TUNED_FLOAT32:
            return floats.float32;
        case TUNED_FLOAT16:
            return floats.float16;
        case TUNED_COMPLEX64:
            return floats.complex64;
        case TUNED_COMPLEX128:
            return floats.complex128;
        case TUNED_BOOL:
            return routes_of(isa).bools;
        default:
            return integer_routes(dtype, isa).whole;
    }
}

const Route& route_for_shape(tuned_dtype dtype, tuned_mode mode, const tuned_host& on,
                             const Product& product) {
    const Route* grouped = nullptr;
    // Grouping steps costs a call for each line, which a short k does not repay.
    constexpr Index least_depth = 32;
    if (dtype <= TUNED_UINT16 && product.k >= least_depth) {
        const IntegerRoutes& routes = integer_routes(dtype, on.isa);
        grouped = dtype == TUNED_BOOL   ? &routes_of(on.isa).bits
                  : size_of(dtype) == 1 ? quads_route(routes, on)
                                        : pairs_route(routes, on);
    }
    return grouped ? *grouped : plain_route(dtype, mode, on.isa);
}

const Route* narrower_route(tuned_dtype dtype, const Stack& stack, const Product& product) {
    const IntegerRoutes& routes = integer_routes(dtype, host.isa);
    const bool wide = size_of(dtype) == 8;
    // An entry of n bits of magnitude is at most 2^n, so no partial sum passes 2^sum_bits.
    const int depth_bits = bits_in(product.k - 1);
    const int most_bits = wide ? 53 - depth_bits : 15;
    Widths a, b;
    stack.for_each_run(product, {0, stack.size}, unbounded, [&](const Product& run) {
        scan_matrix(routes.scan, run.a, run.count, run.m, run.k, most_bits, a);
        if (bits_in(a.magnitudes) > most_bits) return;
        scan_matrix(routes.scan, run.b, run.count, run.k, run.n, most_bits, b);
    });
    const int entry_bits = bits_in(a.magnitudes | b.magnitudes);
    if (entry_bits > most_bits) return nullptr;
    const int sum_bits = bits_in(a.magnitudes) + bits_in(b.magnitudes) + depth_bits;
    if (entry_bits <= 15 && (!wide || sum_bits <= 30)) {
        // Either operand may end up as the unsigned one.
        const bool bytes = entry_bits <= 7 && !a.negative && !b.negative;
        if (const Route* route = bytes ? quads_route(routes, host) : pairs_route(routes, host))
            return route;
    }
    return wide && sum_bits <= 53 ? &routes.doubles : nullptr;
}

}  // namespace tuned

int32_t tuned_tiles(tuned_dtype dtype, tuned_tile* tiles, int32_t room) {
    using namespace tuned;
    const Kernels& kernels = *plain_route(dtype, TUNED_MODE_ACCURATE, host.isa).kernels;
    for (int i = 0; i < std::min(room, kernels.panel_count); ++i) {
        tiles[i] = {kernels.panels[i].rows, int32_t(kernels.panels[i].vectors * kernels.lanes)};
    }
    return kernels.panel_count;
}
