#include "contraction/headroom.h"

#include "dispatch/cost.h"

namespace tuned {

bool Headroom::could_save(double time, double trials) {
    const Machine& machine = setting_.machine;
    const double needed = trials * machine.trial_time / setting_.repeats;
    if (time <= needed) return false;
    const Kernels& kernels = *setting_.route().kernels;
    const double vectors = volume_of(pair_.axes) * kernels.components / kernels.lanes;
    const double alone = std::max(weight().moving(), vectors * time_to_multiply(machine, kernels));
    return time - std::min(alone, alone / setting_.threads + machine.hand_over) > needed;
}

const Boxes::Weight& Headroom::weight() {
    if (!weight_) {
        const Boxes boxes(pair_, setting_);
        weight_ = boxes.weigh(boxes.whole());
    }
    return *weight_;
}

}  // namespace tuned
