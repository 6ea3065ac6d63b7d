// What the engine knows of the machine it runs on.
#pragma once
#include "tuned.h"

namespace tuned {

// Detected once, when the library loads, so reading it costs a call nothing.
extern tuned_host host;

}  // namespace tuned
