// Every parameter's name, range and meaning. Validation, the search space and the docs follow.
#include "dispatch/parameters.h"

#include <cstring>

namespace tuned {
namespace {

constexpr uint32_t tiled = 1u << TUNED_ALGORITHM_TILED, recursive = 1u << TUNED_ALGORITHM_RECURSIVE;
constexpr uint32_t packed = 1u << TUNED_ALGORITHM_PACKED, direct = 1u << TUNED_ALGORITHM_DIRECT;
constexpr uint32_t blocked = packed | direct;
constexpr uint32_t engine = 1u << TUNED_ALGORITHM_STANDARD | tiled | recursive | blocked;
constexpr uint32_t any = engine | 1u << TUNED_ALGORITHM_NUMPY;
constexpr int32_t none = TUNED_LEFT_OUT, linear = 0, ratios = 1, huge = largest_size;
constexpr int32_t far = longest_distance;
constexpr tuned_scope always = TUNED_SCOPE_ALWAYS, threads = TUNED_SCOPE_THREADS;
constexpr tuned_scope strassen = TUNED_SCOPE_STRASSEN;

// In the order of tuned_plan's fields.
// Each ends with: valid range; range to search; scale; classic value; who reads it; scope.
// clang-format off
constexpr tuned_parameter parameters[] = {
    {"algorithm", "How the product is computed.", "standard tiled recursive packed direct numpy",
     0, 5,  0, 5,  linear, none, any, always},
    {"tile", "Side of the cubes that the product is cut into.", "",
     1, 1024,  16, 512,  ratios, 80, tiled, always},
    {"cutoff", "Halving stops when no dimension is above this.", "",
     1, huge,  32, 2048,  ratios, 400, recursive, always},
    {"leaf", "Side of the cubes that are multiplied below the cutoff.", "",
     1, 1024,  16, 512,  ratios, 16, recursive, always},
    {"mr", "Most rows in a register tile.", "",
     1, 64,  2, 30,  linear, 30, blocked, always},
    {"nr", "Most columns in a register tile.", "",
     1, 256,  2, 64,  ratios, 8, blocked, always},
    {"mc", "Most rows of A in a cache block.", "",
     1, huge,  16, 4096,  ratios, none, blocked, always},
    {"kc", "Most steps of k in a cache block.", "",
     1, huge,  16, 2048,  ratios, none, blocked, always},
    {"nc", "Most columns of B in a cache block.", "",
     1, huge,  64, 2048,  ratios, none, blocked, always},
    {"prefetch_a", "Steps of k ahead that A is fetched into L1; 0 is off.", "",
     0, far,  0, 32,  linear, 4, blocked, always},
    {"prefetch_b", "Steps of k ahead that B is fetched into L1; 0 is off.", "",
     0, far,  0, 32,  linear, 2, blocked, always},
    {"prefetch_l2", "Steps of k ahead that A and B are fetched into L2; 0 is off.", "",
     0, far,  0, 64,  linear, 16, blocked, always},
    {"prefetch_c", "Steps of k before a tile's end that C is fetched into L1; 0 is off.", "",
     0, far,  0, 64,  linear, 10, blocked, always},
    {"form", "Which way vectors run: along the result's rows, along its columns, or along k.",
     "rows columns dots",
     0, 2,  0, 2,  linear, none, direct, always},
    {"pack", "Which operands are copied even if the kernel could read them in place.",
     "none a b both",
     0, 3,  0, 3,  linear, none, direct, always},
    {"prefetch_next", "Most cache lines of the next block that are fetched at a time; 0 is off.", "",
     0, 256,  0, 32,  linear, none, blocked, always},
    {"prefetch_into", "The cache that the next block is fetched into.", "l1 l2",
     0, 1,  0, 1,  linear, none, blocked, always},
    {"prefetch_when", "Whether the next block is fetched always, or only if the bigger operand seems to have left the caches. In that case the first block is also read at once.", "always cold",
     0, 1,  0, 1,  linear, none, blocked, always},
    {"thread_work", "Least work for each of two threads, in estimated microseconds; more threads need more each.", "",
     0, huge,  1, 100,  ratios, none, engine, threads},
    {"split", "The dimension that is cut among the most threads.", "m n k stack",
     0, 3,  0, 3,  linear, none, engine, threads},
    {"parts", "Most parts for each thread to claim.", "",
     1, 64,  1, 16,  ratios, none, engine, threads},
    {"narrow_from", "Least size of every dimension at which integers are scanned for a narrower kernel.", "",
     1, huge,  8, 256,  ratios, none, engine, TUNED_SCOPE_INTEGERS},
    {"strassen_cutoff", "Strassen's recursion makes no dimension smaller than this.", "",
     1, huge,  256, 2048,  ratios, none, blocked, strassen},
    {"strassen_depth", "Most levels of Strassen's recursion.", "",
     0, 3,  0, 2,  linear, none, blocked, strassen},  // the sizes searched cannot show a third level
    {"paired", "Most eighths of a tile's work that use Winograd's paired inner product.", "",
     0, 8,  0, 8,  linear, none, blocked, strassen},
    {},
};
// clang-format on

constexpr int parameter_count = sizeof parameters / sizeof *parameters - 1;
static_assert(sizeof(tuned_plan) == parameter_count * sizeof(int32_t));

template <class Test>
bool holds_for_given(const tuned_plan& plan, const Test& test) {
    int32_t values[parameter_count];
    std::memcpy(values, &plan, sizeof plan);
    for (int i = 0; i < parameter_count; ++i) {
        if (is_given(values[i]) && !test(parameters[i], values[i])) return false;
    }
    return true;
}

tuned_plan leave_all_out() {
    static_assert(TUNED_LEFT_OUT == -1);
    tuned_plan plan;
    std::memset(&plan, 0xff, sizeof plan);
    return plan;
}

}  // namespace

const tuned_plan default_plan = leave_all_out();

bool is_valid(const tuned_plan& plan) {
    return holds_for_given(plan, [](const tuned_parameter& parameter, int32_t value) {
        return parameter.low <= value && value <= parameter.high;
    });
}

tuned_plan for_any_threads(tuned_plan plan) {
    int32_t values[parameter_count];
    std::memcpy(values, &plan, sizeof plan);
    for (int i = 0; i < parameter_count; ++i) {
        if (parameters[i].scope == threads) values[i] = TUNED_LEFT_OUT;
    }
    std::memcpy(&plan, values, sizeof plan);
    return plan;
}

bool is_plain(const tuned_plan& plan) {
    return holds_for_given(plan, [](const tuned_parameter& parameter, int32_t value) {
        if (&parameter == parameters) return value == TUNED_ALGORITHM_DIRECT;
        return parameter.scope != always;
    });
}

}  // namespace tuned

const tuned_parameter* tuned_parameters() { return tuned::parameters; }
