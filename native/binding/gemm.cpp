// tuned.gemm. What the engine does not take is put together from NumPy's operations.
#include "binding/callables.h"

#include "binding/product.h"

namespace tuned::binding {
namespace {

// 1 or 0, or -1 with an exception set.
int is_one(PyObject* coefficient) {
    const Ref one(PyLong_FromLong(1));
    return PyObject_RichCompareBool(coefficient, one.get(), Py_EQ);
}

Ref scaled(PyObject* coefficient, Ref array) {
    if (!coefficient || !array) return array;
    if (const int unchanged = is_one(coefficient)) return unchanged < 0 ? Ref() : std::move(array);
    return Ref(PyNumber_Multiply(array.get(), coefficient));
}

// The type that holds a, b and c, or None if that is for NumPy to find.
Ref common_dtype(const Request& gemm) {
    if (!PyArray_Check(gemm.a) || !PyArray_Check(gemm.b)) return Ref::to(Py_None);
    PyArrayObject* arrays[] = {as_array(gemm.a), as_array(gemm.b), as_array(gemm.out)};
    return Ref(PyArray_ResultType(3, arrays, 0, nullptr));
}

// a @ b in the mode asked for; `out` may be null. NumPy raises what is wrong with the operands.
Ref plain_product(const Request& gemm, PyObject* out) {
    const Ref dtype = common_dtype(gemm), names(dtype ? Py_BuildValue("(s)", "dtype") : nullptr);
    if (!names) return {};
    PyObject* const values[] = {gemm.a, gemm.b, out ? out : Py_None, dtype.get()};
    Request request = read_matmul({values, 3, names.get()}, gemm.mode);
    request.plan = gemm.plan;
    Product product(request);
    Ref result(product.compute());
    if (product.reason() == Reason::none) return result;
    product.drop_arrays();
    return Ref(numpy.call_matmul(numpy.matmul, values, 3, names.get()));
}

PyObject* raise_for_shapes(const Request& request) {
    const auto shape_of = [](PyObject* operand) {
        const Ref array(PyArray_FROM_O(operand));
        return Ref(array ? PyObject_GetAttrString(array.get(), "shape") : nullptr);
    };
    const Ref a = shape_of(request.a), b = a ? shape_of(request.b) : Ref();
    const Ref c = b ? shape_of(request.out) : Ref();
    if (!c) return nullptr;
    return PyErr_Format(PyExc_ValueError,
                        "gemm: a of shape %S times b of shape %S does not give c of shape %S",
                        a.get(), b.get(), c.get());
}

// Arrays must fit as they must for the engine. Other operands are judged by their product.
bool shapes_fit(const Request& request, PyArrayObject* c) {
    if (!PyArray_Check(request.a) || !PyArray_Check(request.b)) return true;
    PyArrayObject *a = as_array(request.a), *b = as_array(request.b);
    Geometry geometry;
    return PyArray_NDIM(a) && PyArray_NDIM(b) && geometry.match(request, a, b, c);
}

// Writes c only once nothing else can fail.
PyObject* update(PyObject* c, Ref total) {
    const Ref array(total ? PyArray_FROM_O(total.get()) : nullptr);
    if (!array) return nullptr;
    PyArray_Descr *from = PyArray_DESCR(array.array()), *to = PyArray_DESCR(as_array(c));
    if (!PyArray_CanCastTypeTo(from, to, NPY_SAME_KIND_CASTING)) {
        return PyErr_Format(PyExc_TypeError, "gemm: c of dtype %S cannot hold a result of dtype %S",
                            to, from);
    }
    return PyObject_SetItem(c, Py_Ellipsis, array.get()) < 0 ? nullptr : Py_NewRef(c);
}

PyObject* gemm_by_numpy(const Request& request, Reason reason) {
    if (!PyArray_Check(request.out)) {
        return PyErr_Format(PyExc_TypeError, "gemm: c must be a NumPy array, not %s",
                            Py_TYPE(request.out)->tp_name);
    }
    PyArrayObject* c = as_array(request.out);
    if (reason == Reason::shapes || reason == Reason::scalar || !shapes_fit(request, c)) {
        return raise_for_shapes(request);
    }
    const int reads_operands = request.alpha ? PyObject_IsTrue(request.alpha) : 1;
    if (reads_operands < 0) return nullptr;
    const int reads_c = request.beta ? PyObject_IsTrue(request.beta) : 0;
    if (reads_c < 0) return nullptr;

    if (reason == Reason::plan && !reads_c && (!request.alpha || is_one(request.alpha) == 1)) {
        return plain_product(request, request.out).release();
    }

    Ref total = reads_operands ? scaled(request.alpha, plain_product(request, nullptr))
                               : Ref(PyArray_Zeros(0, nullptr, new_reference(PyArray_DESCR(c)), 0));
    if (total && reads_c) {
        const Ref kept = scaled(request.beta, Ref::to(c));
        total = Ref(kept ? PyNumber_Add(total.get(), kept.get()) : nullptr);
    }
    return update(request.out, std::move(total));
}

}  // namespace

PyObject* gemm(PyObject*, PyObject* const* values, Py_ssize_t positional, PyObject* names) {
    Request request{Entry::gemm};
    tuned_plan plan;
    if (!read_gemm({values, positional, names}, request, plan)) return nullptr;
    return serve(request, [&](Reason reason) { return gemm_by_numpy(request, reason); });
}

}  // namespace tuned::binding
