// What lies between each matrix of a call and the kernels.
#pragma once
#include "algorithms/cast.h"

namespace tuned {

// Of one matrix: how its elements become the kernels' or, for the result, the other way round.
// They are cast between their own dtype and the call's, from where the route takes them.
struct Conversion {
    const Route* route;
    Index size;      // of an element where it lies
    bool converts;   // whether the kernels cannot take those elements as they are
    bool has_pairs;  // whether an operand's lines may be cut apart only after every second one
    bool is_cast;    // whether the elements' bits differ from those of the call's dtype
    bool is_woven;   // whether each two lines are the parts of one line of complex numbers
    Format stored;
    tuned_dtype dtype;  // the call's

    const Casts& casts() const { return *route->casts; }
    Cast to_dtype() const { return {casts(), stored, {dtype}}; }
    Cast from_dtype() const { return {casts(), {dtype}, stored}; }

    // Of elements as they lie, and of the complex numbers that woven ones make up.
    Copy copy() const { return is_cast ? casts().copies[stored.dtype] : route->copy; }
    Copy copy_complex() const { return casts().copies[complex_type(stored.dtype)]; }
};

inline Conversion conversion_of(const Route& route, tuned_dtype dtype, tuned_storage storage,
                                bool route_converts) {
    const Format stored = format_of(storage, dtype);
    const bool is_cast = !has_same_bits(stored, {dtype});
    return {&route,
            storage.is_cast ? size_of(stored.dtype) : route.size,
            route_converts || is_cast || storage.is_woven,
            false,
            is_cast,
            storage.is_woven != 0,
            stored,
            dtype};
}

// For one that Operand or convert() is to read.
inline Conversion operand_conversion(const Route& route, tuned_dtype dtype, tuned_storage storage) {
    return conversion_of(route, dtype, storage, route.convert != nullptr);
}

// How b goes through a kernel that casts it, in place of blocks and tiles.
struct CastingWay {
    CastingKernel kernel;  // or null
    Index stride, ahead;
    Index strip;  // lines at a time
    bool spreads;
};

struct Conversions {
    Conversion a, b, c;
    bool is_in_parts;  // whether they are those of the real product within a real by complex one
    CastingWay casting;
};

}  // namespace tuned
