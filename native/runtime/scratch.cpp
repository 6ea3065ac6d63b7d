#include "runtime/scratch.h"

#include <algorithm>
#include <new>

#include "runtime/system/system.h"

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define TUNED_ADDRESS_SANITIZER
#endif
#endif
#if defined(TUNED_ADDRESS_SANITIZER) || defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
constexpr int64_t gap_bytes = 256;  // poisoned, so that overrunning a lease never reaches the next
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes)
constexpr int64_t gap_bytes = 0;
#endif

namespace tuned {
namespace {

constexpr int64_t line_bytes = 64;

// An arena starts with small pages, so that a thread with only small products stays small. Leases
// of this size skip to the huge pages after them: those spare the TLB and fill the L2 evenly.
constexpr int64_t large_lease_bytes = 128 << 10;
constexpr int64_t huge_pages_start = system::huge_page_bytes;

// All of the limit is mapped at once, so that leases never move. Only touched pages cost memory.
thread_local struct {
    char* pages = nullptr;
    int64_t used = 0;
} arena;

char* map(int64_t bytes, int64_t small_page_bytes) {
    char* pages = system::map_pages(bytes);
    if (!pages) return nullptr;
    system::prefer_huge_pages(pages + small_page_bytes, bytes - small_page_bytes);
    ASAN_POISON_MEMORY_REGION(pages, bytes);
    return pages;
}

void unmap(char* pages, int64_t bytes) {
    ASAN_UNPOISON_MEMORY_REGION(pages, bytes);
    system::unmap_pages(pages, bytes);
}

// A thread_local's destructor would end the process if there were no memory to register it.
pthread_key_t arena_owner;
const bool has_arena_owner = pthread_key_create(&arena_owner, [](void* pages) {
                                 unmap(static_cast<char*>(pages), scratch_limit);
                                 arena.pages = nullptr;
                             }) == 0;

char* open_arena() {
    char* pages = has_arena_owner ? map(scratch_limit, huge_pages_start) : nullptr;
    if (!pages || pthread_setspecific(arena_owner, pages) == 0) return pages;
    unmap(pages, scratch_limit);
    return nullptr;
}

// Never empty, because nothing cannot be mapped.
int64_t footprint(int64_t bytes) {
    return (std::max<int64_t>(bytes, 1) + gap_bytes + line_bytes - 1) & -line_bytes;
}

}  // namespace

Scratch::Scratch(int64_t bytes) : bytes_(bytes) {
    if (bytes < 0 || bytes > INT64_MAX / 2) throw std::bad_alloc();
    auto& own = arena;
    const int64_t size = footprint(bytes);
    const bool skips = size >= large_lease_bytes && size <= scratch_limit - huge_pages_start;
    const int64_t start = skips ? std::max(own.used, huge_pages_start) : own.used;
    if (start + size <= scratch_limit && (own.pages || (own.pages = open_arena()))) {
        data_ = own.pages + start;
        used_before_ = own.used;
        own.used = start + size;
    } else {
        data_ = map(size, 0);
        used_before_ = -1;
        if (!data_) throw std::bad_alloc();
    }
    ASAN_UNPOISON_MEMORY_REGION(data_, bytes_);
}

Scratch::~Scratch() {
    if (used_before_ < 0) {
        unmap(data_, footprint(bytes_));
    } else {
        ASAN_POISON_MEMORY_REGION(data_, bytes_);
        arena.used = used_before_;
    }
}

}  // namespace tuned
