// Readers of what Linux publishes in /sys and /proc. `root` comes before every path: it is empty
// for this machine, and a folder for a made-up one.
#pragma once
#include "runtime/system/system.h"

namespace tuned::system {

CacheSizes read_cache_sizes(const std::string& root);

// The kinds of Arm core in the machine, by their main ID registers.
std::string read_core_kinds(const std::string& root);

// The lowest-numbered CPU on the same physical core.
int read_first_sibling(const std::string& root, int cpu);

// The tightest CPU quota of this process's control group and its ancestors, as quota_cores().
int32_t read_quota_cores(const std::string& root);

}  // namespace tuned::system
