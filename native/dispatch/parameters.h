// The values of a plan's named choices, and checks of a plan against the table of parameters.
#pragma once
#include "tuned.h"

namespace tuned {

enum Form { form_rows, form_columns, form_dots };
enum Pack { pack_none, pack_a, pack_b, pack_both };  // one bit an operand
enum Split { split_m, split_n, split_k, split_stack };

constexpr int32_t largest_size = 1 << 24;  // of any parameter

extern const tuned_plan default_plan;  // everything left out

bool is_valid(const tuned_plan& plan);

// Whether the plan leaves all that could matter to a tiny product to the engine.
bool is_plain(const tuned_plan& plan);

constexpr bool is_given(int32_t value) { return value != TUNED_LEFT_OUT; }
constexpr int64_t given_or(int32_t value, int64_t otherwise) {
    return is_given(value) ? value : otherwise;
}

// Gives a parameter that is left out its derived value. Returns the value that it then has.
inline int64_t fill(int32_t& parameter, int64_t derived) {
    if (!is_given(parameter)) parameter = int32_t(derived < largest_size ? derived : largest_size);
    return parameter;
}

constexpr bool is_blocked(int64_t algorithm) {
    return algorithm == TUNED_ALGORITHM_PACKED || algorithm == TUNED_ALGORITHM_DIRECT;
}

}  // namespace tuned
