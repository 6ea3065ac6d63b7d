// Catches NumPy's products by replacing the C function pointers behind its functions and
// ndarray.dot. The objects stay the same, so references taken earlier, and `@`, are caught too.
#include "binding/intercept.h"

#include <atomic>
#include <mutex>

#include "binding/call.h"
#include "binding/callables.h"
#include "binding/contraction.h"
#include "binding/short_sum.h"
#include "binding/subclasses.h"

namespace tuned::binding {
namespace {

// A mode is a tuned_mode, or one of these. Only a thread's can be that of the process.
constexpr int not_caught = -1, as_process = -2;

std::atomic<int> mode_in_force = not_caught;
std::atomic<int> catchings;  // alive on any thread; while there is none, the next need not be read
thread_local int mode_of_thread = as_process;

// Set while NumPy has a call of einsum that would only be refused again on its way to c_einsum.
thread_local bool einsum_was_refused;

// A function pointer inside one of NumPy's objects. Other threads may be calling through it, but
// only one sets it at a time.
template <class Function>
struct Hook {
    Function* field;
    Function original;

    void set(bool on, Function replacement) const {
        if (field) __atomic_store_n(field, on ? replacement : original, __ATOMIC_RELEASE);
    }
};

Hook<vectorcallfunc> hooks[entry_count];
Hook<PyCFunction> method_hook, step_hook;
bool step_takes_tuple;  // as in older releases of NumPy

constexpr Hook<vectorcallfunc>& hook_of(Entry entry) { return hooks[static_cast<int>(entry)]; }

// Read once for each call. Python's own read of the hook orders nothing, hence the fence.
std::optional<tuned_mode> enter_hook() {
    if (!has_gil) std::atomic_thread_fence(std::memory_order_acquire);
    int mode = mode_in_force.load(std::memory_order_relaxed);
    if (catchings.load(std::memory_order_relaxed) && mode_of_thread != as_process) {
        mode = mode_of_thread;
    }
    if (mode == not_caught) return std::nullopt;
    return static_cast<tuned_mode>(mode);
}

// Whether one look at an operand shows that a Call would refuse it.
template <Entry entry, Protocol protocol>
bool is_foreign(tuned_mode mode, PyObject* operand) {
    const bool is_plain = PyArray_CheckExact(operand);
    if (!is_plain && !PyArray_Check(operand)) {
        return !is_sequence(operand) &&
               (!takes_any_object(entry, mode) || PyArray_IsAnyScalar(operand));
    }
    PyArrayObject* array = as_array(operand);
    return !engine_computes(PyArray_DESCR(array)) || is_scalar(array, entry, mode) ||
           (!is_plain && overrides(protocol, operand));
}

// Most calls that are not taken pay only for this.
template <Entry entry, Protocol protocol>
bool passes_through(tuned_mode mode, PyObject* a, PyObject* b) {
    return (is_foreign<entry, protocol>(mode, a) || is_foreign<entry, protocol>(mode, b)) &&
           !is_recording();
}

PyObject* caught_matmul(PyObject* matmul, PyObject* const* values, size_t count, PyObject* names) {
    const auto mode = enter_hook();
    const Arguments arguments{values, PyVectorcall_NARGS(count), names};
    const auto numpy_way = [=](auto...) {
        return hook_of(Entry::matmul).original(matmul, values, count, names);
    };
    if (!mode || (arguments.positional >= 2 &&
                  passes_through<Entry::matmul, Protocol::ufunc>(*mode, values[0], values[1]))) {
        return numpy_way();
    }
    return serve(read_matmul(arguments, *mode), numpy_way);
}

PyObject* caught_dot(PyObject* dot, PyObject* const* values, size_t count, PyObject* names) {
    const auto mode = enter_hook();
    const Arguments arguments{values, PyVectorcall_NARGS(count), names};
    const auto numpy_way = [=](auto...) {
        return hook_of(Entry::dot).original(dot, values, count, names);
    };
    if (!mode || (arguments.positional >= 2 &&
                  passes_through<Entry::dot, Protocol::function>(*mode, values[0], values[1]))) {
        return numpy_way();
    }
    return serve(read_dot(nullptr, arguments, *mode), numpy_way);
}

PyObject* caught_method(PyObject* self, PyObject* const* values, Py_ssize_t positional,
                        PyObject* names) {
    const auto mode = enter_hook();
    const auto numpy_way = [=](auto...) {
        return function_cast<FastCall*>(method_hook.original)(self, values, positional, names);
    };
    if (!mode ||
        (positional >= 1 && passes_through<Entry::dot, Protocol::none>(*mode, self, values[0]))) {
        return numpy_way();
    }
    return serve(read_dot(self, {values, positional, names}, *mode), numpy_way);
}

template <Entry entry>
PyObject* caught_contraction(PyObject* function, PyObject* const* values, size_t count,
                             PyObject* names) {
    const auto mode = enter_hook();
    if (!mode) return hook_of(entry).original(function, values, count, names);
    const Arguments arguments{values, PyVectorcall_NARGS(count), names};
    constexpr bool pairs_vectors =
        entry == Entry::inner || entry == Entry::vdot || entry == Entry::vecdot;
    if (pairs_vectors && arguments.positional == 2 && !names && !is_recording()) {
        if (const auto sum = short_sum(entry, *mode, values[0], values[1])) return *sum;
    }
    ContractionRequest request(entry, *mode);
    read_contraction(arguments, request);
    return serve<Contraction>(
        request, [&](Reason reason) { return contract_in_numpy(request, reason, arguments); });
}

template <class NumPyWay>
PyObject* serve_step(const Arguments& arguments, NumPyWay numpy_way) {
    const auto mode = enter_hook();
    if (!mode || einsum_was_refused) return numpy_way();
    ContractionRequest request(Entry::einsum, *mode);
    read_contraction(arguments, request);
    if (request.optimize) return numpy_way();  // which does not know that keyword
    request.protocol = Protocol::none;
    return serve<Contraction>(request, numpy_way);
}

PyObject* caught_step(PyObject* self, PyObject* const* values, Py_ssize_t positional,
                      PyObject* names) {
    return serve_step({values, positional, names}, [=](auto...) {
        return function_cast<FastCall*>(step_hook.original)(self, values, positional, names);
    });
}

PyObject* caught_step_of_tuple(PyObject* self, PyObject* positional, PyObject* keywords) {
    const auto numpy_way = [=](auto...) {
        return function_cast<PyCFunctionWithKeywords>(step_hook.original)(self, positional,
                                                                          keywords);
    };
    const Py_ssize_t count = PyTuple_GET_SIZE(positional);
    if (einsum_was_refused || !keywords || !PyDict_GET_SIZE(keywords)) {
        return serve_step({PySequence_Fast_ITEMS(positional), count, nullptr}, numpy_way);
    }
    const Ref names(PySequence_Tuple(keywords)), values(names ? PyDict_Values(keywords) : nullptr);
    if (!values || PyList_SetSlice(values.get(), 0, 0, positional) < 0) return nullptr;
    return serve_step({PySequence_Fast_ITEMS(values.get()), count, names.get()}, numpy_way);
}

// By Entry.
constexpr vectorcallfunc replacements[entry_count] = {caught_matmul,
                                                      caught_dot,
                                                      nullptr,
                                                      caught_contraction<Entry::einsum>,
                                                      caught_contraction<Entry::tensordot>,
                                                      caught_contraction<Entry::inner>,
                                                      caught_contraction<Entry::vdot>,
                                                      caught_contraction<Entry::vecdot>,
                                                      caught_contraction<Entry::matvec>,
                                                      caught_contraction<Entry::vecmat>};

// Returns the name of what is not built as expected, if anything.
const char* find_hooks() {
    for (int i = 0; i < entry_count; ++i) {
        const auto entry = static_cast<Entry>(i);
        PyObject* function = function_of(entry);
        if (!function) continue;
        vectorcallfunc* field = vectorcall_field(function);
        const bool should_be_ufunc = entry == Entry::matmul || is_ufunc(entry);
        if (!field || !*field || PyFunction_Check(function) ||
            (should_be_ufunc && !PyObject_TypeCheck(function, &PyUFunc_Type))) {
            return name_of(entry);
        }
        hooks[i] = {field, *field};
    }

    const Ref method = attribute_or_null(reinterpret_cast<PyObject*>(&PyArray_Type), "dot");
    if (!method || !Py_IS_TYPE(method.get(), &PyMethodDescr_Type)) return "ndarray.dot";
    PyMethodDef* definition = reinterpret_cast<PyMethodDescrObject*>(method.get())->d_method;
    if (definition->ml_flags != (METH_FASTCALL | METH_KEYWORDS)) return "ndarray.dot";
    method_hook = {&definition->ml_meth, definition->ml_meth};

    if (!numpy.c_einsum || !PyCFunction_Check(numpy.c_einsum)) return "einsum";
    definition = reinterpret_cast<PyCFunctionObject*>(numpy.c_einsum)->m_ml;
    step_takes_tuple = definition->ml_flags == (METH_VARARGS | METH_KEYWORDS);
    if (!step_takes_tuple && definition->ml_flags != (METH_FASTCALL | METH_KEYWORDS))
        return "einsum";
    step_hook = {&definition->ml_meth, definition->ml_meth};
    return nullptr;
}

const char* unexpected;

// Makes the hooks follow `mode_in_force` and `catchings`, after a change to either.
void update_hooks() {
    static std::mutex mutex;
    const auto lock = has_gil ? std::unique_lock<std::mutex>() : std::unique_lock(mutex);
    const bool on = !unexpected && (mode_in_force != not_caught || catchings);
    for (int i = 0; i < entry_count; ++i) hooks[i].set(on, replacements[i]);
    method_hook.set(on, function_cast<PyCFunction>(caught_method));
    step_hook.set(on, step_takes_tuple ? function_cast<PyCFunction>(caught_step_of_tuple)
                                       : function_cast<PyCFunction>(caught_step));
}

}  // namespace

void prepare_hooks() { unexpected = find_hooks(); }

Catching::Catching(std::optional<tuned_mode> mode) : outer_mode_(mode_of_thread) {
    // The default mode gives way to one that the program has chosen for all its products.
    if (mode == TUNED_MODE_ACCURATE) mode = enter_hook().value_or(*mode);
    mode_of_thread = mode ? *mode : not_caught;
    ++catchings;
    update_hooks();
}

Catching::~Catching() {
    mode_of_thread = outer_mode_;
    --catchings;
    update_hooks();
}

PyObject* contract_in_numpy(const ContractionRequest& request, Reason reason,
                            const Arguments& arguments) {
    const vectorcallfunc original = hook_of(request.entry).original;
    const bool is_one_step = request.entry == Entry::einsum && request.understood &&
                             !request.optimize && reason != Reason::overridden;
    // No operand has its own way, so einsum's Python code would only pass the arguments on.
    const bool skips_python =
        is_one_step && reason == Reason::no_arithmetic && !arguments.names && step_hook.field;
    const bool outer = std::exchange(einsum_was_refused, is_one_step);
    PyObject* result = (original && !skips_python ? original : PyObject_Vectorcall)(
        skips_python ? numpy.c_einsum : function_of(request.entry), arguments.values,
        arguments.positional, arguments.names);
    einsum_was_refused = outer;
    return result;
}

PyObject* uncaught(PyObject*, PyObject* function) {
    const Catching nothing(std::nullopt);
    return PyObject_CallNoArgs(function);
}

PyObject* intercept(PyObject*, PyObject* mode) {
    std::optional<tuned_mode> chosen;
    if (mode != Py_None && !(chosen = read_mode(mode))) return nullptr;
    if (chosen && unexpected) {
        return PyErr_Format(PyExc_RuntimeError, "numpy.%s is not built as expected", unexpected);
    }
    mode_in_force = chosen ? *chosen : not_caught;
    update_hooks();
    Py_RETURN_NONE;
}

}  // namespace tuned::binding
