// Turns a network into the tasks that compute it.
#pragma once
#include "contraction/network.h"

namespace tuned {

TaskPointer plan_network(Network network, const Setting& setting);

}  // namespace tuned
