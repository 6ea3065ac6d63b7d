// Cuts a stack of products into parts for the threads.
#pragma once
#include "algorithms/part.h"
#include "algorithms/stack.h"

namespace tuned {

// The cut depends only on these numbers, never on which thread is free, so the bits do not vary.
struct Sharing {
    int threads;
    double nanoseconds;   // that one thread would take, roughly
    Index items;          // matrices of the stack in a part
    Index rows, columns;  // of the result in a part
    Index run;            // matrices that go through the kernels together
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
