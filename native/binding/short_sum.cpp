#include "binding/short_sum.h"

#include "binding/contraction_request.h"
#include "binding/dtypes.h"
#include "binding/launch.h"

namespace tuned::binding {
namespace {

constexpr int64_t longest_sum = 1 << 15;  // beside which the start no longer counts

bool is_plain(PyArrayObject* array) {
    PyArray_Descr* descr = PyArray_DESCR(array);
    return engine_computes(descr) && descr == engine_types[descr->type_num].descr &&
           PyArray_ISALIGNED(array);
}

// vdot takes any array as a vector.
bool is_vector(Entry entry, PyArrayObject* array) {
    return PyArray_NDIM(array) == 1 || (entry == Entry::vdot && PyArray_IS_C_CONTIGUOUS(array));
}

int64_t stride_of(PyArrayObject* vector) {
    return PyArray_NDIM(vector) == 1 ? PyArray_STRIDE(vector, 0) : PyArray_ITEMSIZE(vector);
}

}  // namespace

std::optional<PyObject*> short_sum(Entry entry, tuned_mode mode, PyObject* a, PyObject* b) {
    if (!PyArray_CheckExact(a) || !PyArray_CheckExact(b) || mode == TUNED_MODE_REPRODUCIBLE)
        return std::nullopt;
    PyArrayObject *x = as_array(a), *y = as_array(b);
    PyArray_Descr* descr = PyArray_DESCR(x);
    if (!is_vector(entry, x) || !is_vector(entry, y) || descr != PyArray_DESCR(y) || !is_plain(x) ||
        !is_plain(y)) {
        return std::nullopt;
    }
    const int64_t length = PyArray_SIZE(x), strides[] = {stride_of(x), stride_of(y), 0};
    if (length != PyArray_SIZE(y) || length < 2 || length > longest_sum) return std::nullopt;
    const tuned_dtype dtype = engine_types[descr->type_num].dtype;
    const tuned_tensor operands[] = {
        {PyArray_BYTES(x), strides, dtype, conjugates(entry) && PyArray_ISCOMPLEX(x), 1},
        {PyArray_BYTES(y), strides + 1, dtype, 0, 1}};
    alignas(double) char sum[2 * sizeof(double)];
    tuned_contraction job{};
    job.mode = mode;
    job.index_count = 1;
    job.operand_count = 2;
    job.sizes = &length;
    job.operands = operands;
    job.result = {sum, strides + 2, dtype, 0, 0};
    int flags;
    if (launch(job, static_cast<double>(length), flags) != Outcome::done) return nullptr;
    const char* name = name_in_errors(entry);
    return !flags || !name || report_flags(name, flags) ? PyArray_Scalar(sum, descr, nullptr)
                                                        : nullptr;
}

}  // namespace tuned::binding
