// How much more planning could gain on a step. A program whose shapes never repeat pays for the
// planning on every call, so a way is weighed only if it could save more time than that takes.
#pragma once
#include <optional>

#include "contraction/boxes.h"

namespace tuned {

// Planning is counted in trials of a sweep. A product has to be decided, which takes longer.
constexpr int trials_in_a_product = 3;

class Headroom {
   public:
    Headroom(const Pair& pair, const Setting& setting) : pair_(pair), setting_(setting) {}

    // Whether the best conceivable way would beat this time by that of so many trials.
    bool could_save(double time, double trials);

    // Of the whole step as one box, in which each tensor is read or written once.
    const Boxes::Weight& weight();

   private:
    const Pair& pair_;
    const Setting& setting_;
    std::optional<Boxes::Weight> weight_;
};

}  // namespace tuned
