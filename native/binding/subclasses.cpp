#include "binding/subclasses.h"

namespace tuned::binding {
namespace {

Ref attribute_or_null(void* object, const char* name) {
    Ref attribute(PyObject_GetAttrString(static_cast<PyObject*>(object), name));
    if (!attribute) PyErr_Clear();
    return attribute;
}

// The __array_wrap__ of the operand with the higher priority, or null if that is a plain array.
Ref choose_wrap(const Request& request) {
    if (request.out) return attribute_or_null(request.out, "__array_wrap__");
    if (request.subok == Py_False) return {};
    Ref chosen;
    std::optional<double> highest;
    for (PyObject* operand : {request.a, request.b}) {
        const bool is_plain = PyArray_CheckExact(operand);
        Ref wrap = is_plain ? Ref() : attribute_or_null(operand, "__array_wrap__");
        if (!is_plain && !wrap) continue;
        const double priority = PyArray_GetPriority(operand, NPY_PRIORITY);
        if (!highest || priority > *highest || (priority == *highest && !chosen)) {
            highest = priority;
            chosen = std::move(wrap);
        }
    }
    return chosen;
}

PyObject* wrap_like_matmul(const Request& request, Ref result) {
    if (request.out && PyArray_CheckExact(request.out)) return result.release();
    const bool wants_scalar =
        !request.out && !request.keeps_array && PyArray_NDIM(result.array()) == 0;
    const Ref wrap = choose_wrap(request);
    if (!wrap) return wants_scalar ? PyArray_Return(as_array(result.release())) : result.release();

    const Ref operands(PyTuple_Pack(request.out ? 3 : 2, request.a, request.b, request.out));
    const Ref context(Py_BuildValue("(OOi)", numpy.matmul, operands.get(), 0));
    if (!context) return nullptr;
    PyObject* const arguments[] = {request.out ? request.out : result.get(), context.get(),
                                   wants_scalar ? Py_True : Py_False};
    // NumPy also accepts methods that lack the last parameters.
    for (size_t count = 3;; --count) {
        PyObject* wrapped = PyObject_Vectorcall(wrap.get(), arguments, count, nullptr);
        if (wrapped || count == 1 || !PyErr_ExceptionMatches(PyExc_TypeError)) return wrapped;
        PyErr_Clear();
    }
}

// dot knows no __array_wrap__: it makes an array of the class that has the higher priority.
PyObject* wrap_like_dot(const Request& request, Ref result) {
    if (request.out) return PyArray_Return(as_array(Py_NewRef(request.out)));
    const auto priority = [](PyObject* operand) {
        return PyArray_Check(operand) ? PyArray_GetPriority(operand, NPY_PRIORITY) : NPY_PRIORITY;
    };
    PyObject* parent = priority(request.b) > priority(request.a) ? request.b : request.a;
    PyArrayObject* plain = result.array();
    if (!PyArray_Check(parent) || PyArray_CheckExact(parent)) {
        return PyArray_Return(as_array(result.release()));
    }
    Ref wrapped(PyArray_NewFromDescr(Py_TYPE(parent), new_reference(PyArray_DESCR(plain)),
                                     PyArray_NDIM(plain), PyArray_DIMS(plain), nullptr, nullptr, 0,
                                     parent));
    if (!wrapped || PyArray_CopyAnyInto(wrapped.array(), plain) < 0) return nullptr;
    return PyArray_Return(as_array(wrapped.release()));
}

}  // namespace

bool overrides(Entry entry, PyObject* operand) {
    const char* protocol = entry == Entry::dot ? "__array_function__" : "__array_ufunc__";
    const Ref own = attribute_or_null(Py_TYPE(operand), protocol);
    return own && own.get() != attribute_or_null(&PyArray_Type, protocol).get();
}

PyObject* wrap_result(const Request& request, Ref result) {
    return request.entry == Entry::dot ? wrap_like_dot(request, std::move(result))
                                       : wrap_like_matmul(request, std::move(result));
}

}  // namespace tuned::binding
