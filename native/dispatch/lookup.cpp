#include "dispatch/lookup.h"

#include <array>
#include <map>
#include <memory>
#include <new>
#include <vector>

#include "dispatch/parameters.h"
#include "dispatch/problem.h"
#include "runtime/host.h"

namespace tuned {
namespace {

using Key = std::array<int64_t, 8>;

Key exact_key(const tuned_problem& raw, tuned_mode mode) {
    const tuned_problem problem = normalised(raw);
    return {problem.m,     problem.n,        problem.k,        problem.batch,
            problem.dtype, problem.layout_a, problem.layout_b, mode};
}

Key class_key(tuned_dtype dtype, int32_t kind, tuned_mode mode) { return {kind, dtype, mode}; }

// The entries under one key differ in source and thread limit.
using Entries = std::map<Key, std::vector<tuned_entry>>;

struct Table {
    Entries exact, classes;
    Table* retired_before = nullptr;
};

// A lock could be held across a fork, so readers only count themselves. A replaced table is freed
// by the first installation that sees none.
std::atomic<Table*> installed{nullptr}, retired{nullptr};
std::atomic<int> readers{0};

void retire(Table* table) {
    Table* list = retired.exchange(nullptr);
    if (table) {
        table->retired_before = list;
        list = table;
    }
    const bool unread = readers.load() == 0;
    while (list) {
        Table* first = list;
        list = first->retired_before;
        if (unread) {
            delete first;
        } else {
            first->retired_before = retired.load();
            while (!retired.compare_exchange_weak(first->retired_before, first)) {
            }
        }
    }
}

const tuned_entry* nearest(const Entries& entries, const Key& key, int32_t threads) {
    const auto found = entries.find(key);
    if (found == entries.end()) return nullptr;
    // One thread is unlike any other limit: nothing was learnt there about sharing work.
    const auto distance = [&](const tuned_entry& entry) {
        const int32_t tuned_for = entry.problem.threads;
        return std::array<int64_t, 3>{-int64_t{entry.source}, (tuned_for == 1) != (threads == 1),
                                      std::abs(int64_t{tuned_for} - threads)};
    };
    return &*std::min_element(
        found->second.begin(), found->second.end(),
        [&](const auto& x, const auto& y) { return distance(x) < distance(y); });
}

// Carries a class's plan over to a dtype that only borrows its kernel type.
tuned_plan inherited(tuned_plan plan, tuned_dtype dtype, tuned_dtype tuned_for) {
    if (plan.algorithm == TUNED_ALGORITHM_NUMPY && dtype != tuned_for) return default_plan;
    if (dtype == TUNED_COMPLEX64 || dtype == TUNED_COMPLEX128) {
        for (int32_t* length : {&plan.mr, &plan.nr, &plan.nc}) {
            if (is_given(*length)) *length = (*length + 1) / 2;
        }
    }
    return plan;
}

constexpr int32_t most_threads_measured = 16;

const char* reason_to_distrust(const tuned_host& on, int32_t threads, bool host_is_tuned) {
    if (threads > most_threads_measured)
        return "the engine has not been timed on this many threads";
    if (host_is_tuned) return "";
    if (on.numpy_on_accelerate) return "NumPy uses Accelerate, which may have matrix units here";
    if (on.isa != TUNED_ISA_AVX512 && on.isa != TUNED_ISA_AVX2) {
        return "the engine has not been timed with this instruction set";
    }
    return "";
}

}  // namespace

std::atomic<bool> tiny_plans_are_plain{true};

tuned_decision look_up(const tuned_problem& problem, const tuned_host& on) {
    tuned_decision decision = {
        tuned_classify(&problem), TUNED_SOURCE_DEFAULT, false, default_plan, 1, ""};
    const auto [kernel_type, kind] = decision.problem_class;
    int32_t threads_tuned = 0;

    readers.fetch_add(1);
    if (const Table* table = installed.load()) {
        const tuned_entry* entry = nullptr;
        for (tuned_mode mode = problem.mode;; mode = TUNED_MODE_ACCURATE) {
            if (!table->exact.empty())
                entry = nearest(table->exact, exact_key(problem, mode), problem.threads);
            decision.exact = entry != nullptr;
            if (!entry)
                entry =
                    nearest(table->classes, class_key(kernel_type, kind, mode), problem.threads);
            if (entry || mode == TUNED_MODE_ACCURATE) break;
        }
        if (entry) {
            decision.source = entry->source;
            decision.plan =
                decision.exact ? entry->plan : inherited(entry->plan, problem.dtype, kernel_type);
            if (entry->source == TUNED_SOURCE_TUNED) threads_tuned = entry->problem.threads;
        }
    }
    readers.fetch_sub(1);

    if (has_blas(problem.dtype) && (kind == TUNED_KIND_MEDIUM || kind == TUNED_KIND_LARGE) &&
        problem.mode != TUNED_MODE_REPRODUCIBLE && threads_tuned <= most_threads_measured) {
        decision.reason = reason_to_distrust(on, problem.threads, threads_tuned > 0);
        if (*decision.reason) {
            decision.source = TUNED_SOURCE_DEFAULT;
            decision.plan = default_plan;
            decision.plan.algorithm = TUNED_ALGORITHM_NUMPY;
        }
    }
    return decision;
}

}  // namespace tuned

tuned_decision tuned_look_up(const tuned_problem* problem) {
    return tuned::look_up(*problem, tuned::host);
}

tuned_status tuned_install(const tuned_entry* entries, int64_t count) try {
    using namespace tuned;
    auto table = std::make_unique<Table>();
    bool plain = true;
    for (const tuned_entry* entry = entries; entry != entries + count; ++entry) {
        if (!is_valid(entry->plan)) return TUNED_INVALID_PLAN;
        const tuned_problem& problem = entry->problem;
        const bool exact = !is_given(entry->kind);
        if (exact)
            table->exact[exact_key(problem, problem.mode)].push_back(*entry);
        else
            table->classes[class_key(problem.dtype, entry->kind, problem.mode)].push_back(*entry);
        const int32_t kind = exact ? tuned_classify(&problem).kind : entry->kind;
        plain &= kind != TUNED_KIND_TINY || is_plain(entry->plan);
    }
    retire(installed.exchange(table.release()));
    tiny_plans_are_plain = plain;
    return TUNED_DONE;
} catch (const std::bad_alloc&) {
    return TUNED_NO_MEMORY;
}
