#include "binding/contraction.h"

#include <algorithm>
#include <cfenv>
#include <tuple>

#include "binding/analysis.h"
#include "binding/launch.h"
#include "binding/overlap.h"
#include "binding/subclasses.h"
#include "dispatch/summation.h"

namespace tuned::binding {
namespace {

// Asking for the steps takes microseconds.
constexpr double work_worth_a_look_up = 1 << 22;

}  // namespace

bool Contraction::refuse(Reason reason) {
    reason_ = reason;
    return false;
}

bool Contraction::admit(PyObject* operand) {
    if (PyArray_CheckExact(operand) || is_sequence(operand)) return true;
    const bool is_number = PyFloat_CheckExact(operand) || PyLong_CheckExact(operand) ||
                           PyArray_CheckAnyScalarExact(operand);
    if (!is_number && overrides(request_.protocol, operand)) return refuse(Reason::overridden);
    if (PyArray_Check(operand)) {
        has_subclass_ = true;
        // vdot cannot flatten every subclass, and then goes its own way.
        return request_.entry != Entry::vdot || PyArray_NDIM(as_array(operand)) == 1 ||
               refuse(Reason::not_array);
    }
    // These two do little but convert such objects, and hardly ever have to hand them back.
    const bool converts = is_einsum() || request_.entry == Entry::tensordot;
    has_subclass_ |= is_ufunc(request_.entry);  // any object may have an __array_wrap__
    return converts || takes_any_object(request_.entry, request_.mode) || refuse(Reason::not_array);
}

bool Contraction::admit_operands() {
    for (int i = 0; i < count_; ++i) {
        if (!admit(request_.operand(i))) return false;
    }
    if (PyObject* out = request_.out) {
        if (!admit(out)) return false;
        if (!PyArray_Check(out)) return refuse(Reason::out);
        if (!(out_ = plain_array(out))) return false;
    }
    if (!arrays_.reserve(count_)) return false;
    admitted_ = count_;
    for (int i = 0; i < count_; ++i) {
        PyObject* operand = request_.operand(i);
        arrays_[i] = PyArray_CheckExact(operand) ? Ref::to(operand) : plain_array(operand);
        if (!arrays_[i]) return false;
        if (!engine_computes(PyArray_DESCR(array(i)))) return refuse(Reason::dtype);
    }
    if (request_.entry == Entry::vdot && !PyArray_SAMESHAPE(array(0), array(1))) {
        return (arrays_[0] = Ref(PyArray_Ravel(array(0), NPY_CORDER))) &&
               (arrays_[1] = Ref(PyArray_Ravel(array(1), NPY_CORDER)));
    }
    return true;
}

bool Contraction::find_indices() {
    uint8_t ndims[TUNED_MOST_OPERANDS];
    for (int i = 0; i < count_; ++i) ndims[i] = static_cast<uint8_t>(PyArray_NDIM(array(i)));
    indices_ = ask(analysis.indices_of, interned_name_of(request_.entry), request_.notation.get(),
                   bytes_of(ndims, count_).get());
    if (!indices_) return false;
    if (indices_.get() == Py_None) return refuse(Reason::shapes);
    if (!(labels_ = native_form_of(indices_.get()))) return false;
    index_count_ = bytes_in(labels_)[0];
    result_ndim_ = bytes_in(labels_)[1];
    // Another thread may have reshaped an operand while the analysis ran.
    for (int i = 0; i < count_; ++i) {
        if (PyArray_NDIM(array(i)) != ndims[i]) return refuse(Reason::shapes);
    }
    return masks_.reserve(count_ + 1) && strides_.reserve((count_ + 1) * index_count_) &&
           tensors_.reserve(count_);
}

// Finds the sizes of the indices, and each operand's strides along them.
bool Contraction::measure() {
    std::fill_n(sizes_, index_count_, 1);
    const uint8_t* label = bytes_in(labels_) + 2;
    uint64_t broadcast = 0;  // indices along which some operand has just one element
    for (int i = 0; i < count_; ++i) {
        int64_t* strides = strides_of(i);
        std::fill_n(strides, index_count_, 0);
        uint64_t several = 0, single = 0;
        for (int axis = 0; axis < PyArray_NDIM(array(i)); ++axis) {
            const int index = *label++;
            const int64_t size = PyArray_DIM(array(i), axis);
            (size == 1 ? single : several) |= uint64_t{1} << index;
            if (size == 1) continue;
            if (size == 0) return refuse(Reason::no_arithmetic);
            if (sizes_[index] != 1 && sizes_[index] != size) return refuse(Reason::shapes);
            sizes_[index] = size;
            strides[index] += PyArray_STRIDE(array(i), axis);
        }
        if (single & several) return refuse(Reason::shapes);  // a diagonal is never broadcast
        masks_[i] = several;
        broadcast |= single;
    }
    work_ = 1;
    masks_[count_] = 0;
    for (int index = 0; index < index_count_; ++index) {
        work_ *= static_cast<double>(sizes_[index]);
        if (index < result_ndim_) {
            shape_[index] = sizes_[index];
            masks_[count_] |= uint64_t{1} << index;
        } else if (!is_einsum() && sizes_[index] > 1 && broadcast >> index & 1) {
            return refuse(Reason::shapes);
        }
    }
    if (count_ == 1 && !(masks_[0] & ~masks_[1])) return refuse(Reason::no_arithmetic);
    if (out_ && (PyArray_NDIM(out_.array()) != result_ndim_ ||
                 !PyArray_CompareLists(PyArray_DIMS(out_.array()), shape_, result_ndim_))) {
        return refuse(Reason::out);
    }
    const bool ends_in_dot = request_.entry == Entry::tensordot || request_.entry == Entry::inner;
    if (ends_in_dot && (is_scalar(array(0), Entry::dot, request_.mode) ||
                        is_scalar(array(1), Entry::dot, request_.mode))) {
        return refuse(Reason::scalar);
    }
    return true;
}

// A reproducible tensordot has the bits of the flat product. The engine cuts a long sum over
// several indices elsewhere, so then NumPy flattens the operands, and its dot is caught.
bool Contraction::needs_flat_operands() const {
    if (request_.entry != Entry::tensordot || request_.mode != TUNED_MODE_REPRODUCIBLE)
        return false;
    double terms = 1, longest = 1;
    for (int index = result_ndim_; index < index_count_; ++index) {
        terms *= static_cast<double>(sizes_[index]);
        longest = std::max(longest, static_cast<double>(sizes_[index]));
    }
    return is_inexact(descr_.descr()) && terms > longest && terms > reproducible_slab;
}

// Everything but the result's place.
bool Contraction::prepare() {
    if (!request_.understood || !analysis.indices_of) return refuse(Reason::keyword);
    if (!admit_operands() || !find_indices() || !measure() || !choose_dtype()) return false;
    if (out_ && !PyArray_ISWRITEABLE(out_.array())) return refuse(Reason::out);
    if (needs_flat_operands()) return refuse(Reason::steps);
    return choose_layout() && choose_path() && convert_operands();
}

bool Contraction::place_result() {
    PyArray_Descr* descr = descr_.descr();
    if (PyArrayObject* out = out_.array()) {
        if (PyArray_FailUnlessWriteable(out, "output array") < 0) return false;
        const bool in_place = PyArray_ISALIGNED(out) &&
                              PyArray_EquivTypes(PyArray_DESCR(out), descr) &&
                              !may_overlap(out, arrays_.data(), count_);
        c_ = in_place ? Ref::to(out)
                      : Ref(PyArray_NewLikeArray(out, NPY_KEEPORDER, new_reference(descr), false));
        return static_cast<bool>(c_);
    }
    if (has_subclass_ && request_.entry == Entry::inner) {
        const auto as_given = [&](int i) {
            return PyArray_Check(request_.operand(i)) ? request_.operand(i) : arrays_[i].get();
        };
        if (const Ref parent = parent_of_dot(as_given(0), as_given(1))) {
            std::tie(child_, c_) = make_child(parent.get(), descr, result_ndim_, shape_);
            return static_cast<bool>(c_);
        }
    }
    c_ = Ref(PyArray_NewFromDescr(&PyArray_Type, new_reference(descr), result_ndim_, shape_,
                                  result_ndim_ > 1 ? new_strides_ : nullptr, nullptr, 0, nullptr));
    return static_cast<bool>(c_);
}

void Contraction::point(char* result, const npy_intp* result_strides) {
    for (int i = 0; i < count_; ++i) {
        tensors_[i] = {
            PyArray_BYTES(array(i)), strides_of(i), engine_types[PyArray_TYPE(array(i))].dtype,
            conjugates(request_.entry) && i == 0 && PyArray_ISCOMPLEX(array(i)), masks_[i]};
    }
    int64_t* strides = strides_of(count_);
    for (int index = 0; index < index_count_; ++index) {
        strides[index] = index < result_ndim_ && sizes_[index] > 1 ? result_strides[index] : 0;
    }
    job_.mode = request_.mode;
    job_.index_count = index_count_;
    job_.operand_count = count_;
    job_.sizes = sizes_;
    job_.operands = tensors_.data();
    job_.result = {result, strides, engine_types[descr_.descr()->type_num].dtype, 0, 0};
    job_.threads = request_.threads;
    job_.plan = request_.plan;
    job_.interrupted = nullptr;
    job_.context = nullptr;
}

// Whether einsum's result stands, given the flags that it raised. NumPy's order may stay in range
// where ours did not, and the steps of `optimize` report their flags.
bool Contraction::judge(int flags) {
    const bool is_one_product = count_ == 2 && !((masks_[0] ^ masks_[1]) & ~masks_[2]);
    if (is_one_product && request_.mode == TUNED_MODE_REPRODUCIBLE && !request_.optimize) {
        return true;
    }
    if (flags & (request_.optimize ? FE_OVERFLOW | FE_INVALID : FE_OVERFLOW)) {
        return refuse(Reason::range);
    }
    if (!(flags & FE_UNDERFLOW) || count_ < 3) return true;
    const Ref operands(PyTuple_New(count_));
    for (int i = 0; operands && i < count_; ++i) {
        PyTuple_SET_ITEM(operands.get(), i, Ref::to(array(i)).release());
    }
    const Ref terms(PyFloat_FromDouble(work_ / static_cast<double>(PyArray_SIZE(c_.array()))));
    const Ref harmless = ask(analysis.underflow_is_harmless, c_.get(), operands.get(), terms.get());
    return harmless && (harmless.get() == Py_True || refuse(Reason::range));
}

// A profile may hand a product to NumPy's BLAS, which einsum without `optimize` does not use.
bool Contraction::is_planned_for_numpy() {
    if (request_.mode == TUNED_MODE_REPRODUCIBLE) return false;
    if (request_.plan) return request_.plan->algorithm == TUNED_ALGORITHM_NUMPY;
    const bool is_one_product = request_.entry == Entry::tensordot ||
                                request_.entry == Entry::inner ||
                                (request_.optimize && count_ == 2);
    if (!is_one_product || work_ < work_worth_a_look_up) return false;
    tuned_step step;
    int32_t count;
    return tuned_steps_of(&job_, &step, 1, &count) == TUNED_DONE && count == 1 &&
           step.follows_plans && step.pieces == 1 &&
           tuned_look_up(&step.problem).plan.algorithm == TUNED_ALGORITHM_NUMPY;
}

bool Contraction::run() {
    point(PyArray_BYTES(c_.array()), PyArray_STRIDES(c_.array()));
    if (is_planned_for_numpy()) return refuse(Reason::plan);
    int flags;
    if (launch(job_, work_, flags) != Outcome::done) return false;
    if (!flags) return true;
    if (is_einsum()) return judge(flags);
    const char* name = name_in_errors(request_.entry);
    return !name || report_flags(name, flags);
}

PyObject* Contraction::deliver() {
    if (out_ && c_.get() != out_.get() && !copy_into(out_.array(), c_.array())) {
        return nullptr;
    }
    Ref result = out_ ? Ref::to(request_.out) : std::move(child_ ? child_ : c_);
    if (has_subclass_ && is_ufunc(request_.entry)) {
        return wrap_like_matmul(request_, std::move(result));
    }
    return out_ || keeps_array_ ? result.release() : PyArray_Return(as_array(result.release()));
}

PyObject* Contraction::compute() {
    return prepare() && place_result() && run() ? deliver() : nullptr;
}

PyObject* Contraction::decide() {
    if (!prepare() || (out_ && !place_result())) return nullptr;
    point(c_ ? PyArray_BYTES(c_.array()) : nullptr,
          c_ ? PyArray_STRIDES(c_.array()) : new_strides_);
    if (is_planned_for_numpy()) return refuse(Reason::plan), nullptr;
    Room<tuned_step, 1> steps;
    int32_t count;
    if (!steps.reserve(2 * count_)) return nullptr;
    const tuned_status status = tuned_steps_of(&job_, steps.data(), 2 * count_, &count);
    if (outcome_of(status) != Outcome::done) return nullptr;
    count = std::min(count, 2 * count_);
    return bytes_of(steps.data(), count * sizeof(tuned_step)).release();
}

void Contraction::drop_arrays() {
    c_ = {}, child_ = {}, out_ = {};
    for (int i = 0; i < admitted_; ++i) arrays_[i] = {};
}

}  // namespace tuned::binding
