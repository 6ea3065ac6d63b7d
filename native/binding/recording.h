// Counts calls by problem, in tables of a fixed size that live in buffers lent by Python.
#pragma once
#include "binding/request.h"

#include <array>
#include <chrono>
#include <vector>

namespace tuned::binding {

// What is kept of a call: never its data. Sizes that are unknown are 0; other unknowns are -1.
struct Description {
    std::array<int64_t, 4> sizes{};  // batch, m, n, k
    int16_t type_number = -1;        // NumPy's
    std::array<int8_t, 2> layouts{-1, -1};
    Entry entry{};
    Reason reason{};
    int16_t padding = 0;  // descriptions are hashed and compared as bytes
};

// The buffers that calls are being counted in. The GIL guards the list and the tables.
inline std::vector<Py_buffer> recordings;

inline bool is_recording() { return !recordings.empty(); }

inline int64_t nanoseconds_now() {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Counts a call that began at `start` and has just ended.
void record(const Description& description, int64_t start);

bool add_recording_functions(PyObject* module);

}  // namespace tuned::binding
