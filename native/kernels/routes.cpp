// Ties each dtype to the kernels that can serve it.
#include "kernels/conversions.h"
#include "kernels/family.h"
#include "kernels/panels.h"

namespace tuned::baseline {
extern const Casts casts;
}

namespace tuned::TUNED_ISA {

#ifdef TUNED_ROUND_ONCE
using baseline::casts;
#else
extern const Casts casts;
#endif
extern const Sweeps sweeps;

namespace {

template <Index Size>
constexpr Route route(const Kernels* kernels, Convert convert = nullptr, Store store = nullptr) {
    return {kernels, Size, convert, store, Copier<Size>::copy, cut_into_panels<>, &casts, &sweeps};
}

// An integer product modulo 2^n needs only the low n bits of its operands, so signs do not matter.
template <class Unsigned>
constexpr IntegerRoutes integer_routes() {
    using Signed = std::make_signed_t<Unsigned>;
    constexpr Index size = sizeof(Unsigned);
    constexpr Store from_int32 = size == 4 ? nullptr : Store{store_integers<int32_t, Unsigned>};
    IntegerRoutes routes = {};
    if constexpr (size < 4) {
        routes.whole = route<size>(&int32, convert_each<Unsigned, uint32_t>, from_int32);
    } else {
        routes.whole = route<size>(size == 4 ? &int32 : &int64);
        routes.scan = scan<Signed>;
    }
    if constexpr (size == 8) {
        routes.doubles =
            route<size>(&float64, convert_each<Signed, double>, store_integers<double, Unsigned>);
    }
#ifdef TUNED_MULTIPLIES_PAIRS
    routes.pairs = route<size>(&pairs, convert_groups<Unsigned, 2>, from_int32);
#endif
#ifdef TUNED_WITH_VNNI
    routes.vnni_pairs = route<size>(&vnni_pairs, convert_groups<Unsigned, 2>, from_int32);
    routes.vnni_quads = route<size>(&vnni_quads, convert_groups<Unsigned, 4>, from_int32);
#endif
    return routes;
}

}  // namespace

extern const Routes routes;
constexpr Routes routes = {
    route<2>(&float32, convert_each<Half, float>, store_halves),
    route<4>(&float32),
    route<8>(&float64),
    route<8>(&complex64),
    route<16>(&complex128),
#ifdef TUNED_ROUND_ONCE  // only floating-point numbers come here
    {},
    {},
    {},
#else
    route<1>(&bits, convert_groups<Truth, 32>, store_truths),
    route<1>(&int32, convert_each<Truth, uint32_t>, store_truths),
    {integer_routes<uint8_t>(), integer_routes<uint16_t>(), integer_routes<uint32_t>(),
     integer_routes<uint64_t>()},
#endif
};

}  // namespace tuned::TUNED_ISA
