// Boxes of a step's axes, and what it costs to move its tensors through the caches in them.
#pragma once
#include "contraction/task.h"

namespace tuned {

using Lengths = ShortList<Index>;  // of a box, by axis

// Of two things that the CPU does at once, but for a share of the shorter.
inline double overlapped(double x, double y, double stall) {
    return std::max(x, y) + std::min(x, y) * stall;
}

class Boxes {
   public:
    // Boxes follow each other in the order of the axes, of which the summed come last.
    Boxes(const Pair& pair, const Setting& setting);

    struct Weight {
        double kept = 1, summed = 1;  // how many boxes
        double visits[3];             // boxes that a tensor is fetched for, or written from
        double traffic[3];            // nanoseconds for all of those
        double footprint = 0;         // bytes of a mean box, in the kernels' type
        double overhead;              // nanoseconds for starting all boxes and reading them again

        double count() const { return kept * summed; }
        double moving() const { return traffic[0] + traffic[1] + traffic[2]; }
        double total() const { return moving() + overhead; }
    };
    Weight weigh(const Lengths& box) const;

    Lengths whole() const;

    // Boxes that fit the caches, each about half of the last, cut where that moves the least.
    std::vector<Lengths> ladder() const;

    const Lengths& lightest(const std::vector<Lengths>& ladder) const;

    // At which so many bytes are read again, in bytes a nanosecond.
    double rate_for(double bytes) const;

   private:
    double time_to_fetch(Role role, const Lengths& box, double elements) const;
    std::vector<Lengths> ladder_for(double reuse) const;
    Lengths first_box() const;
    Index halved(const Lengths& box, size_t axis) const;

    const Pair& pair_;
    const Setting& setting_;
    ShortList<size_t> inner_first_[3];  // the axes of each tensor
};

}  // namespace tuned
