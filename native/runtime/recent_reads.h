// Remembers where a thread's latest operands lay, for products that are too brief to probe.
#pragma once
#include <cstdint>

namespace tuned {

class RecentReads {
   public:
    // Notes a reading, and returns how many bytes have been read since the last one at `data`.
    uint64_t note(const char* data, uint64_t bytes) {
        Slot& slot = slots_[uint64_t(uintptr_t(data)) * 0x9e3779b97f4a7c15u >> (64 - slot_bits)];
        const uint64_t since = slot.data == data ? read_ - slot.read : UINT64_MAX;
        slot = {data, read_ += bytes};
        return since;
    }

   private:
    static constexpr int slot_bits = 7;

    struct Slot {
        const char* data;
        uint64_t read;
    };
    Slot slots_[1 << slot_bits];
    uint64_t read_;
};

}  // namespace tuned
