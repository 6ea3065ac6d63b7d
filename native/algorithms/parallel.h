// Cuts a stack of products into parts for the threads.
#pragma once
#include "algorithms/part.h"
#include "algorithms/stack.h"

namespace tuned {

// Cuts a length into parts whose sizes differ by at most one unit.
class Cut {
   public:
    Cut(Index total, Index most_parts = 1, Index unit = 1)
        : total_(total),
          unit_(unit),
          units_(most_parts > 1 ? divide_up(total, unit) : 1),
          parts_(std::min(most_parts, units_)) {}

    Index parts() const { return parts_; }
    Span operator[](Index part) const {
        const Index start = start_of(part);
        return {start, start_of(part + 1) - start};
    }

   private:
    Index start_of(Index part) const {
        if (part == 0 || part == parts_) return part ? total_ : 0;
        return (units_ / parts_ * part + units_ % parts_ * part / parts_) * unit_;
    }

    Index total_, unit_, units_, parts_;
};

// The cut depends only on these numbers, never on which thread is free, so the bits do not vary.
struct Sharing {
    int threads;
    double nanoseconds;  // that one thread would take, roughly
    Cut stack, rows, columns;
    Index run;  // matrices that go through the kernels together
    // Computes the upper triangle and copies it to the lower. Then rows equals columns.
    bool mirrors;
    bool may_gather;  // see gathering.h
};

struct Schedule {
    Recipe recipe;
    Sharing sharing;
};

void multiply_in_parts(const Schedule& schedule, const Stack& stack, const Product& product);

}  // namespace tuned
