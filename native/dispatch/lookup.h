// Finds a problem's plan in the installed profile.
#pragma once
#include <atomic>

#include "tuned.h"

namespace tuned {

// Fills in all but `threads`. The plan is the profile's, with nothing derived yet.
tuned_decision look_up(const tuned_problem& problem, const tuned_host& on);

// True while every tiny product would find a plain plan, so that it need not look.
extern std::atomic<bool> tiny_plans_are_plain;

}  // namespace tuned
