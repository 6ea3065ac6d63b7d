#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <new>
#include <thread>

#include "check.h"
#include "runtime/scratch.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

using namespace tuned;

namespace {

bool is_mapped(char* page) { return msync(page, 1, MS_ASYNC) == 0 || errno != ENOMEM; }

void nest_leases(const int64_t* size, const int64_t* end) {
    if (size == end) return;
    const Scratch lease(*size);
    EXPECT(reinterpret_cast<uintptr_t>(lease.data()) % 64 == 0);
    const char mark = static_cast<char>(end - size);
    std::memset(lease.data(), mark, *size);
    nest_leases(size + 1, end);
    EXPECT(std::count(lease.data(), lease.data() + *size, mark) == *size);
#ifdef __SANITIZE_ADDRESS__
    EXPECT(__asan_address_is_poisoned(lease.data() + *size));
#endif
}

}  // namespace

COMMAND(leases_are_aligned_and_never_overlap) {
    const int64_t sizes[] = {1, 0, 63, 4097, 200'000, 5, 3 << 20, scratch_limit - (4 << 20), 65};
    nest_leases(std::begin(sizes), std::end(sizes));
}

COMMAND(the_next_product_gets_the_same_memory) {
    for (const int64_t bytes : {int64_t{100}, int64_t{1} << 20, scratch_limit - 4096}) {
        char* first = Scratch(bytes).data();
        EXPECT(is_mapped(first));
        EXPECT(Scratch(bytes).data() == first);
#ifdef __SANITIZE_ADDRESS__
        EXPECT(__asan_address_is_poisoned(first));
#endif
    }
}

COMMAND(a_large_lease_starts_on_a_huge_page) {
    const Scratch small(100), large(1 << 20);
    EXPECT(reinterpret_cast<uintptr_t>(large.data()) % (2 << 20) == 0);
}

COMMAND(what_exceeds_the_limit_is_not_kept) {
    char* data = Scratch(scratch_limit + 1).data();
    EXPECT(!is_mapped(data));
}

COMMAND(a_finished_thread_leaves_nothing) {
    char* data = nullptr;
    std::thread([&] { data = Scratch(100).data(); }).join();
    EXPECT(!is_mapped(data));
}

COMMAND(an_impossible_lease_throws_and_changes_nothing) {
    char* before = Scratch(100).data();
    for (const int64_t bytes : {int64_t{-1}, int64_t{1} << 60, INT64_MAX}) {
        EXPECT(throws<std::bad_alloc>([&] { Scratch lease(bytes); }));
    }
    EXPECT(Scratch(100).data() == before);
}
