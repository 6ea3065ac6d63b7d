// The clock by which the runtime spins, polls and refreshes what it has cached.
#pragma once
#include <chrono>

namespace tuned {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

}  // namespace tuned
