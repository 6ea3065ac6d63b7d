// tuned.einsum and tuned.tensordot, and their relative that explain uses.
#include "binding/callables.h"

#include <algorithm>

#include "binding/analysis.h"
#include "binding/contraction.h"
#include "binding/intercept.h"

namespace tuned::binding {
namespace {

// A call's arguments without the keywords that NumPy does not know.
class NumPyArguments {
   public:
    // Gives those keywords to `request`, which may then point into this. Raises if that fails.
    bool read(const Arguments& given, Request& request) {
        arguments_ = given;
        if (!given.keywords()) return true;
        if (!values_.reserve(static_cast<int>(given.positional + given.keywords()))) return false;
        PyObject** const first = std::copy_n(given.values, given.positional, values_.data());
        PyObject** next = first;
        for (Py_ssize_t i = 0; i < given.keywords(); ++i) {
            PyObject* value = given.values[given.positional + i];
            const Keyword keyword = keyword_named(PyTuple_GET_ITEM(given.names, i));
            if (keyword == Keyword::mode && !give_mode(request, value)) return false;
            if (keyword == Keyword::plan && !give_plan(request, value, plan_)) return false;
            if (!is_ours(keyword)) *next++ = value;
        }
        if (next - first == given.keywords()) return true;
        if (next > first && !keep_names(given.names, next - first)) return false;
        arguments_ = {values_.data(), given.positional, names_.get()};
        return true;
    }

    const Arguments& get() const { return arguments_; }

   private:
    static bool is_ours(Keyword keyword) {
        return keyword == Keyword::mode || keyword == Keyword::plan;
    }

    bool keep_names(PyObject* names, Py_ssize_t count) {
        if (!(names_ = Ref(PyTuple_New(count)))) return false;
        for (Py_ssize_t i = 0, kept = 0; kept < count; ++i) {
            PyObject* name = PyTuple_GET_ITEM(names, i);
            if (is_ours(keyword_named(name))) continue;
            PyTuple_SET_ITEM(names_.get(), kept++, Py_NewRef(name));
        }
        return true;
    }

    Arguments arguments_;
    Room<PyObject*, 16> values_;
    Ref names_;
    tuned_plan plan_;
};

PyObject* contract(Entry entry, const Arguments& given) {
    ContractionRequest request(entry);
    NumPyArguments arguments;
    if (!arguments.read(given, request)) return nullptr;
    read_contraction(arguments.get(), request);
    return serve<Contraction>(request, [&](Reason reason) {
        const Catching catching(request.mode);
        return contract_in_numpy(request, reason, arguments.get());
    });
}

}  // namespace

PyObject* einsum(PyObject*, PyObject* const* values, Py_ssize_t positional, PyObject* names) {
    return contract(Entry::einsum, {values, positional, names});
}

PyObject* tensordot(PyObject*, PyObject* const* values, Py_ssize_t positional, PyObject* names) {
    return contract(Entry::tensordot, {values, positional, names});
}

PyObject* decide_contraction(PyObject*, PyObject* const* values, Py_ssize_t positional,
                             PyObject* names) {
    const std::optional<Entry> entry = positional >= 2 ? entry_named(values[0]) : std::nullopt;
    const long threads = entry ? PyLong_AsLong(values[1]) : -1;
    if (threads < 0 || threads > INT32_MAX || *entry < Entry::einsum || !function_of(*entry)) {
        PyErr_SetString(PyExc_ValueError, "expected a contraction's name and a thread limit");
        return nullptr;
    }
    ContractionRequest request(*entry);
    request.threads = static_cast<int32_t>(threads);
    NumPyArguments arguments;
    if (!arguments.read({values + 2, positional - 2, names}, request)) return nullptr;
    read_contraction(arguments.get(), request);
    Contraction contraction(request);
    PyObject* steps = contraction.decide();
    const Reason reason = contraction.reason();
    if (reason == Reason::none) return steps;
    // NumPy refuses nearly all of these before it computes anything, and says why.
    const bool looks_faulty = reason == Reason::shapes && !request.out && !request.threads;
    if (looks_faulty && !Ref(contract_in_numpy(request, reason, arguments.get()))) return nullptr;
    return PyUnicode_FromString(describe(reason));
}

PyObject* use_analysis(PyObject*, PyObject* functions) {
    Analysis given;
    if (!PyArg_UnpackTuple(functions, "use_analysis", 4, 4, &given.indices_of, &given.layout_of,
                           &given.order_of, &given.underflow_is_harmless)) {
        return nullptr;
    }
    Py_INCREF(functions);  // for good: another thread may be inside those that they replace
    analysis = given;
    Py_RETURN_NONE;
}

}  // namespace tuned::binding
