// One call's way from Python objects to the engine and back.
#pragma once
#include "binding/dtypes.h"
#include "binding/geometry.h"
#include "binding/recording.h"
#include "binding/request.h"

namespace tuned::binding {

inline bool is_sequence(PyObject* object) {
    return PyList_CheckExact(object) || PyTuple_CheckExact(object);
}

// Objects that are neither arrays nor sequences may be costly to convert, and NumPy would do that
// again if the plan named it. They are taken only where its arithmetic would break a promise.
inline bool takes_any_object(Entry entry, tuned_mode mode) {
    return mode == TUNED_MODE_REPRODUCIBLE || entry == Entry::gemm;
}

// dot also takes any array of one element as a factor, and then has its own ways with NaN.
inline bool is_scalar(PyArrayObject* array, Entry entry, tuned_mode mode) {
    if (entry != Entry::dot || mode == TUNED_MODE_REPRODUCIBLE) return PyArray_NDIM(array) == 0;
    for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
        if (PyArray_DIM(array, axis) != 1) return false;
    }
    return true;
}

// Its methods return null either with an exception set or with a reason to leave the call to NumPy.
class Call {
   public:
    explicit Call(const Request& request) : request_(request) {}

    PyObject* compute();

    // The engine's problem and decision, as a pair of bytes. Makes no result.
    PyObject* decide();

    Reason reason() const { return reason_; }

    // Frees the memory that NumPy is about to need.
    void drop_arrays() { a_ = {}, b_ = {}, out_ = {}, c_ = {}, parent_ = {}, child_ = {}; }

    bool went_by_steps() const { return false; }

    Description describe();

   private:
    bool refuse(Reason reason);
    bool admit_operands();
    bool admit_other_operands();
    bool convert_like_dot();
    bool admit_out();
    bool prepare();
    bool read_coefficients();
    bool choose_strides(npy_intp* strides);
    bool make_result();
    bool place_result();
    void point(char* c, const npy_intp* c_strides, npy_intp c_item_size);
    void point_at_result();
    bool run();
    PyObject* deliver();

    const Request& request_;
    Reason reason_ = Reason::none;
    bool needs_wrap_ = false;
    NPY_ORDER order_ = NPY_KEEPORDER;
    Ref a_, b_, out_, descr_;
    Ref c_;               // what the engine writes: `out_`, a stand-in for it, or a new result
    Ref parent_, child_;  // for dot: an operand of a subclass, and the result that `c_` then views
    Coefficient alpha_, beta_;
    tuned_call call_;
    Geometry geometry_;
};

// Has a Call or a Contraction compute it in the engine, or else calls `numpy_way(reason)`.
template <class Job = Call, class OwnRequest, class NumPyWay>
PyObject* serve(const OwnRequest& request, NumPyWay numpy_way) {
    const bool recorded = is_recording();
    const Timing timing = recorded ? start_timing(request) : Timing{};
    Job job(request);
    PyObject* result = job.compute();
    if (job.reason() != Reason::none) {
        job.drop_arrays();
        result = numpy_way(job.reason());
    }
    if (recorded && result && !job.went_by_steps()) record(job.describe(), timing);
    return result;
}

}  // namespace tuned::binding
