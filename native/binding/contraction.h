// One contraction's way from Python objects to the engine and back.
#pragma once
#include "binding/call.h"
#include "binding/contraction_request.h"
#include "binding/room.h"

namespace tuned::binding {

// Its methods return null either with an exception set or with a reason to leave the call to NumPy.
class Contraction {
   public:
    explicit Contraction(const ContractionRequest& request)
        : request_(request), count_(request.operand_count) {}

    PyObject* compute();

    // The engine's steps, as bytes. Makes no result.
    PyObject* decide();

    Reason reason() const { return reason_; }

    // Frees the memory that NumPy is about to need.
    void drop_arrays();

    // Then NumPy's steps were caught and counted one by one. tensordot's one step is a dot.
    bool went_by_steps() const {
        return reason_ != Reason::none && reason_ != Reason::overridden &&
               (request_.optimize || request_.entry == Entry::tensordot);
    }

    Description describe();

   private:
    static constexpr int usual_operands = 4;

    static bool is_inexact(PyArray_Descr* descr) {
        return PyDataType_ISFLOAT(descr) || PyDataType_ISCOMPLEX(descr);
    }

    bool is_einsum() const { return request_.entry == Entry::einsum; }
    PyArrayObject* array(int operand) const { return arrays_[operand].array(); }
    int64_t* strides_of(int operand) const { return &strides_[operand * index_count_]; }

    bool refuse(Reason reason);
    bool admit(PyObject* operand);
    bool admit_operands();
    bool find_indices();
    bool measure();
    bool copy_into(PyArrayObject* target, PyArrayObject* source) const;
    bool choose_einsum_dtype();
    bool choose_dtype();
    bool steps_keep_dtype() const;
    bool convert_operands();
    bool is_fortran(int operand) const;
    bool choose_order(NPY_ORDER& order);
    Ref stride_ranks() const;
    bool choose_layout();
    bool choose_path();
    bool needs_flat_operands() const;
    bool prepare();
    bool place_result();
    void point(char* result, const npy_intp* result_strides);
    bool is_planned_for_numpy();
    bool run();
    void spell(Description& description) const;
    bool judge(int flags);
    PyObject* deliver();

    const ContractionRequest& request_;
    const int count_;
    Reason reason_ = Reason::none;
    bool has_subclass_ = false, keeps_array_ = false;
    NPY_CASTING casting_ = NPY_SAFE_CASTING;
    int admitted_ = 0, index_count_ = 0, result_ndim_ = 0;
    double work_ = 0;              // the product of all the sizes
    Ref indices_, labels_, path_;  // the analysis's answers
    Ref out_, descr_, c_, child_;  // as in a Call
    Room<Ref, usual_operands> arrays_;
    Room<uint64_t, usual_operands + 1> masks_;  // the indices along which each has several elements
    Room<tuned_tensor, usual_operands> tensors_;
    Room<int64_t, 64> strides_;  // by operand and index, and then the result's
    int64_t sizes_[TUNED_MOST_AXES];
    npy_intp shape_[NPY_MAXDIMS], new_strides_[NPY_MAXDIMS];  // of a new result
    tuned_contraction job_;
};

}  // namespace tuned::binding
