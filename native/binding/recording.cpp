#include "binding/recording.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <new>
#include <random>
#include <type_traits>

namespace tuned::binding {
namespace {

static_assert(std::has_unique_object_representations_v<Description>);

constexpr int slot_bits = 13;
constexpr int slots_per_hash = 8;

struct Slot {
    Description description;
    int64_t calls, nanoseconds;
};

// All zeros is an empty table. It holds no pointers, so another process can read it from a file.
struct Table {
    int64_t dropped_calls;
    Slot slots[(1 << slot_bits) + slots_per_hash];
};

// Reading the clock twice takes half as long as a tiny product. Once a recording has seen many
// calls, it times only a random share of those with tiny operands.
constexpr int64_t calls_all_timed = 1024, tiny_calls_per_timing = 16;
constexpr npy_intp longest_tiny_side = 32;
int64_t calls_seen;
std::minstd_rand chance;

bool is_tiny(PyObject* operand) {
    if (!operand || !PyArray_Check(operand)) return operand && PyFloat_Check(operand);
    const npy_intp* sides = PyArray_DIMS(as_array(operand));
    const int ndim = PyArray_NDIM(as_array(operand));
    return ndim <= 2 && (ndim == 0 || std::max(sides[0], sides[ndim - 1]) <= longest_tiny_side);
}

int64_t nanoseconds_now() {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

uint64_t hash_of(const Description& description) {
    uint64_t hash = description.type_number;
    for (const int8_t layout : description.layouts) hash = hash * 8 + layout;
    hash = (hash * 4 + static_cast<int>(description.entry)) << 40;
    for (const uint64_t size : description.sizes) hash = (hash + size) * 0x9e3779b97f4a7c15;
    return hash >> (64 - slot_bits);
}

// When a problem's slots are all taken, the one that has cost the least time makes room.
Slot& slot_for(Table& table, const Description& description) {
    Slot* const first = table.slots + hash_of(description);
    Slot* cheapest = first;
    for (Slot* slot = first; slot < first + slots_per_hash; ++slot) {
        if (std::memcmp(&slot->description, &description, sizeof description) == 0) return *slot;
        if (slot->nanoseconds < cheapest->nanoseconds) cheapest = slot;
    }
    table.dropped_calls += cheapest->calls;
    return *cheapest = {description, 0, 0};
}

bool borrow_table(PyObject* buffer, Py_buffer& view, int flags) {
    if (PyObject_GetBuffer(buffer, &view, flags) < 0) return false;
    if (view.len == sizeof(Table) && reinterpret_cast<uintptr_t>(view.buf) % alignof(Table) == 0) {
        return true;
    }
    PyBuffer_Release(&view);
    PyErr_SetString(PyExc_ValueError, "a recording needs an aligned buffer of RECORDING_BYTES");
    return false;
}

PyObject* start_recording(PyObject*, PyObject* buffer) {
    try {
        recordings.reserve(recordings.size() + 1);
    } catch (const std::bad_alloc&) {
        return PyErr_NoMemory();
    }
    Py_buffer view;
    if (!borrow_table(buffer, view, PyBUF_WRITABLE)) return nullptr;
    recordings.push_back(view);
    calls_seen = 0;
    Py_RETURN_NONE;
}

PyObject* stop_recording(PyObject*, PyObject* buffer) {
    const auto found = std::find_if(recordings.begin(), recordings.end(),
                                    [&](const Py_buffer& view) { return view.obj == buffer; });
    if (found != recordings.end()) {
        Py_buffer view = *found;
        recordings.erase(found);
        PyBuffer_Release(&view);
    }
    Py_RETURN_NONE;
}

PyObject* row_of(const Slot& slot) {
    const Description& call = slot.description;
    const Ref dtype =
        call.type_number < 0 ? Ref::to(Py_None) : Ref(PyArray_DescrFromType(call.type_number));
    const auto wide = [](int64_t number) { return static_cast<long long>(number); };
    return Py_BuildValue("(sOLLLLiisLL)", call.entry == Entry::dot ? "dot" : "matmul", dtype.get(),
                         wide(call.sizes[0]), wide(call.sizes[1]), wide(call.sizes[2]),
                         wide(call.sizes[3]), call.layouts[0], call.layouts[1],
                         describe(call.reason), wide(slot.calls), wide(slot.nanoseconds));
}

PyObject* read_table(const Table& table) {
    const Ref rows(PyList_New(0));
    if (!rows) return nullptr;
    for (const Slot& slot : table.slots) {
        if (!slot.calls) continue;
        const Ref row(row_of(slot));
        if (!row || PyList_Append(rows.get(), row.get()) < 0) return nullptr;
    }
    return Py_BuildValue("OL", rows.get(), static_cast<long long>(table.dropped_calls));
}

PyObject* read_recording(PyObject*, PyObject* buffer) {
    Py_buffer view;
    if (!borrow_table(buffer, view, PyBUF_SIMPLE)) return nullptr;
    PyObject* contents = read_table(*static_cast<const Table*>(view.buf));
    PyBuffer_Release(&view);
    return contents;
}

PyMethodDef functions[] = {
    {"start_recording", start_recording, METH_O, "Count calls in a buffer that starts as zeros."},
    {"stop_recording", stop_recording, METH_O, "Stop counting calls in a buffer."},
    {"read_recording", read_recording, METH_O, "A buffer's rows, and the calls that it dropped."},
    {}};

}  // namespace

Timing start_timing(const Request& request) {
    if (++calls_seen <= calls_all_timed || !is_tiny(request.a) || !is_tiny(request.b)) {
        return {nanoseconds_now(), 1};
    }
    if (chance() % tiny_calls_per_timing) return {};
    return {nanoseconds_now(), tiny_calls_per_timing};
}

void record(const Description& description, Timing timing) {
    // At least 1, so that a slot in use never looks as cheap as an empty one.
    const int64_t nanoseconds =
        1 + (timing.weight ? timing.weight * (nanoseconds_now() - timing.start) : 0);
    for (const Py_buffer& view : recordings) {
        Slot& slot = slot_for(*static_cast<Table*>(view.buf), description);
        slot.calls += 1;
        slot.nanoseconds += nanoseconds;
    }
}

bool add_recording_functions(PyObject* module) {
    return PyModule_AddFunctions(module, functions) == 0 &&
           PyModule_AddIntConstant(module, "RECORDING_BYTES", sizeof(Table)) == 0;
}

}  // namespace tuned::binding
