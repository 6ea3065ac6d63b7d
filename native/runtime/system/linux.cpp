#include "runtime/system/linux.h"

#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bitset>

namespace tuned::system {
namespace {

constexpr int most_cpus = 8192;  // the largest that Linux can be configured for

// Filled in without a lock, which a fork could leave held. Zero stands for not read yet.
std::atomic<int16_t> first_sibling_plus_one[most_cpus];

int core_of(int cpu) {
    int known = first_sibling_plus_one[cpu].load(std::memory_order_relaxed);
    if (known == 0) {
        known = std::clamp(read_first_sibling("", cpu), 0, cpu) + 1;
        first_sibling_plus_one[cpu].store(static_cast<int16_t>(known), std::memory_order_relaxed);
    }
    return known - 1;
}

}  // namespace

CacheSizes cache_sizes() { return read_cache_sizes(""); }

std::string cpu_model() {
    utsname names{};
    uname(&names);
    return names.machine + read_core_kinds("");
}

#if defined(__aarch64__)
bool has_arm_dot_products() { return getauxval(AT_HWCAP) & HWCAP_ASIMDDP; }
#endif

int32_t allowed_cores() {
    cpu_set_t allowed[most_cpus / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof allowed, allowed) != 0) {
        return static_cast<int32_t>(std::max(1L, sysconf(_SC_NPROCESSORS_ONLN)));
    }
    std::bitset<most_cpus> seen;
    int32_t cores = 0;
    for (int cpu = 0, left = CPU_COUNT_S(sizeof allowed, allowed); left > 0; ++cpu) {
        if (!CPU_ISSET_S(cpu, sizeof allowed, allowed)) continue;
        --left;
        auto core_seen = seen[core_of(cpu)];
        cores += !core_seen;
        core_seen = true;
    }
    return cores;
}

int32_t quota_cores() { return read_quota_cores(""); }

void prefer_huge_pages(char* pages, size_t bytes) { madvise(pages, bytes, MADV_HUGEPAGE); }

void name_this_thread(const char* name) { pthread_setname_np(pthread_self(), name); }

}  // namespace tuned::system
