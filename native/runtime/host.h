// What the engine knows of the machine it runs on.
#pragma once
#include "tuned.h"

namespace tuned {

// Detected once, when the library loads, so reading it costs a call nothing.
// Every cache size is positive: without a third level, l3_bytes is l2_bytes.
extern tuned_host host;

struct Cpu;
namespace system {
struct CacheSizes;
}

// The host with this hardware, using the widest instruction set that it executes.
tuned_host describe_host(const Cpu& cpu, const system::CacheSizes& caches);

}  // namespace tuned
