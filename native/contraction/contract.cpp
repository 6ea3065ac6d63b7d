// The entry points, and each thread's latest analyses, so that a repeated call makes none.
#include <cstring>
#include <new>
#include <optional>

#include "contraction/lone_sum.h"
#include "contraction/planner.h"
#include "dispatch/lookup.h"
#include "dispatch/parameters.h"
#include "runtime/host.h"
#include "runtime/interrupt.h"
#include "runtime/stack_room.h"

namespace tuned {
namespace {

// Each operand, its own sum, a product with it, and the number 1.
constexpr int most_slots = 3 * TUNED_MOST_OPERANDS + 1;

struct Analysis {
    std::vector<int64_t> key;
    TaskPointer task;
    int slots;
};

// Calls visit(word) for all that an analysis depends on.
template <class Visit>
void for_each_key_word(const tuned_contraction& whole, const Visit& visit) {
    visit(whole.index_count | whole.operand_count << 8 | whole.mode << 16 | host.isa << 20 |
          !whole.path << 24 | !whole.plan << 25 | int64_t{whole.threads} << 32);
    visit(int64_t(installations.load(std::memory_order_acquire)));
    visit(whole.temporary_limit);
    std::for_each(whole.sizes, whole.sizes + whole.index_count, visit);
    const auto visit_tensor = [&](const tuned_tensor& tensor) {
        visit(2 * tensor.dtype + (tensor.conjugated != 0));
        visit(int64_t(tensor.indices));
        std::for_each(tensor.strides, tensor.strides + whole.index_count, visit);
    };
    std::for_each(whole.operands, whole.operands + whole.operand_count, visit_tensor);
    visit_tensor(whole.result);
    if (whole.path) std::for_each(whole.path, whole.path + 2 * (whole.operand_count - 1), visit);
    if (!whole.plan) return;
    int32_t fields[sizeof(tuned_plan) / sizeof(int32_t)];
    std::memcpy(fields, whole.plan, sizeof fields);
    std::for_each(std::begin(fields), std::end(fields), visit);
}

// Making one takes as long as planning a short step.
const Machine& installed_machine() {
    static thread_local std::optional<Machine> machine;
    static thread_local std::pair<uint64_t, tuned_isa> made_for;
    const std::pair now(installations.load(std::memory_order_acquire), host.isa);
    if (std::exchange(made_for, now) != now || !machine)
        machine.emplace(host, installed_coefficients());
    return *machine;
}

std::shared_ptr<const Analysis> analysed(const tuned_contraction& whole, size_t key_words) {
    const auto analysis = std::make_shared<Analysis>();
    analysis->key.reserve(key_words);
    for_each_key_word(whole, [&](int64_t word) { analysis->key.push_back(word); });
    Network network(whole);
    const bool has_plan = whole.plan && whole.plan->algorithm != TUNED_ALGORITHM_NUMPY;
    analysis->slots = int(network.nodes.size());
    analysis->task = plan_network(
        std::move(network), {installed_machine(), whole.result.dtype, whole.mode,
                             has_plan ? whole.plan : nullptr, analysis->slots, whole.threads});
    return analysis;
}

// Shared, as a signal handler's contractions may push out the one that it interrupts.
std::shared_ptr<const Analysis> recalled(const tuned_contraction& whole) {
    constexpr int set_bits = 6, ways = 4;
    static thread_local std::vector<std::shared_ptr<const Analysis>> recent(ways << set_bits);
    uint64_t hash = 0;
    size_t words = 0;
    for_each_key_word(whole, [&](int64_t word) {
        hash = (hash ^ hash >> 29 ^ uint64_t(word)) * 0x9e3779b97f4a7c15u;
        ++words;
    });
    const auto set = recent.begin() + (hash >> (64 - set_bits)) * ways;
    for (auto held = set; held != set + ways && *held; ++held) {
        if ((*held)->key.size() != words) continue;
        const int64_t* next = (*held)->key.data();
        bool is_same = true;
        for_each_key_word(whole, [&](int64_t word) { is_same &= word == *next++; });
        if (is_same) return *held;
    }
    set[ways - 1] = analysed(whole, words);
    std::rotate(set, set + ways - 1, set + ways);
    return *set;
}

// The contraction in the form that a Network takes.
class Regular {
   public:
    explicit Regular(const tuned_contraction& given) : whole(given) {
        if (std::count(whole.sizes, whole.sizes + whole.index_count, 0)) make_zeros();
        const tuned_tensor& first = whole.operands[0];
        if (whole.operand_count == 1 && is_complex(first.dtype) && !first.conjugated &&
            whole.index_count < TUNED_MOST_AXES)
            take_parts_apart();
    }

    tuned_contraction whole;

   private:
    void make_zeros() {
        static char zero[size_of(TUNED_COMPLEX128)];
        for (int i = 0; i < whole.index_count; ++i) {
            sizes_[i] = whole.result.strides[i] ? whole.sizes[i] : 1;
            strides_[0][i] = 0;
        }
        whole.sizes = sizes_;
        operand_ = {zero, strides_[0], whole.result.dtype, 0, 0};
        whole.operands = &operand_;
        whole.operand_count = 1;
    }

    // Multiplying by a complex 1 would let an infinity in one part make a NaN of the other.
    void take_parts_apart() {
        const int parts = whole.index_count++;
        const auto extend = [&](const int64_t* values, int64_t* longer, int64_t last) {
            for (int i = 0; i < parts; ++i) longer[i] = values[i];
            longer[parts] = last;
            return longer;
        };
        const auto split = [&](tuned_tensor tensor, int64_t* strides) {
            tensor.dtype = real_type(tensor.dtype);
            tensor.strides = extend(tensor.strides, strides, size_of(tensor.dtype));
            return tensor;
        };
        whole.sizes = extend(whole.sizes, sizes_, 2);
        operand_ = split(whole.operands[0], strides_[0]);
        whole.operands = &operand_;
        whole.result = split(whole.result, strides_[1]);
    }

    tuned_tensor operand_;
    int64_t sizes_[TUNED_MOST_AXES], strides_[2][TUNED_MOST_AXES];
};

void contract(const tuned_contraction& whole) {
    const auto analysis = recalled(whole);
    char* data[most_slots];
    std::fill_n(data, analysis->slots, nullptr);
    for (int i = 0; i < whole.operand_count; ++i) data[i] = whole.operands[i].data;
    data[whole.operand_count] = static_cast<char*>(const_cast<void*>(one_of(whole.result.dtype)));
    data[analysis->slots - 1] = whole.result.data;
    const InterruptWatch watch(whole.interrupted, whole.context);
    analysis->task->run(data, false);
}

// Calls use(whole) on a stack with room for planning, which recurses through the steps.
template <class Use>
tuned_status serve(const tuned_contraction& given, const Use& use) try {
    if (given.plan && !is_valid(*given.plan)) return TUNED_INVALID_PLAN;
    Regular regular(given);
    tuned_contraction& whole = regular.whole;
    if (whole.threads <= 0) whole.threads = tuned_thread_limit();
    const auto work = [&] {
        use(whole);
        return TUNED_DONE;
    };
    if (has_stack_room((64 + 4 * given.operand_count) << 10)) return work();
    whole.interrupted = nullptr;  // only the calling thread may be asked
    return on_a_new_thread(work);
} catch (const Interrupted&) {
    return TUNED_INTERRUPTED;
} catch (const std::bad_alloc&) {
    return TUNED_NO_MEMORY;
}

}  // namespace
}  // namespace tuned

tuned_status tuned_contract(const tuned_contraction* given) {
    return tuned::compute_lone_sum(*given) ? TUNED_DONE : tuned::serve(*given, tuned::contract);
}

tuned_status tuned_steps_of(const tuned_contraction* given, tuned_step* steps, int32_t room,
                            int32_t* count) {
    return tuned::serve(*given, [&](const tuned_contraction& whole) {
        std::vector<tuned_step> all;
        tuned::recalled(whole)->task->describe(1, 1, all);
        *count = int32_t(all.size());
        std::copy_n(all.begin(), std::clamp(room, 0, *count), steps);
    });
}
