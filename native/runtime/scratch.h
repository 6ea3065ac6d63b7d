// Working memory that a thread keeps between products, so that they fault no new pages in.
#pragma once
#include <cstdint>

namespace tuned {

// The most that one thread keeps. Algorithms size their blocks to stay within it.
constexpr int64_t scratch_limit = int64_t{64} << 20;

// A lease of uninitialised memory, aligned to a cache line. A thread's leases end in reverse order.
// What does not fit under the limit is mapped for this lease alone. Throws std::bad_alloc.
class Scratch {
   public:
    explicit Scratch(int64_t bytes);
    ~Scratch();
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;

    char* data() const { return data_; }

   private:
    char* data_;
    int64_t bytes_;
    int64_t used_before_;  // of the thread's arena, or negative for a lease mapped alone
};

}  // namespace tuned
