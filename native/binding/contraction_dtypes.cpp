// The dtype that a contraction is computed in, and the copies that this may take.
#include "binding/contraction.h"

#include <algorithm>

namespace tuned::binding {
namespace {

// einsum converts its operands as it goes. A copy of a big one has to be used this often to pay.
constexpr double uses_worth_a_copy = 8;
constexpr npy_intp elements_copied_anyway = 1 << 15;

}  // namespace

// einsum's casts, unlike any others, are silent about floating-point flags.
bool Contraction::copy_into(PyArrayObject* target, PyArrayObject* source) const {
    PyArray_Descr* descr = PyArray_DESCR(target);
    if (!is_einsum() || PyArray_CanCastTypeTo(PyArray_DESCR(source), descr, NPY_SAFE_CASTING)) {
        return PyArray_CopyInto(target, source) == 0;
    }
    char all_axes[] = "...";
    return Ref(reinterpret_cast<PyObject*>(
                   PyArray_EinsteinSum(all_axes, 1, &source, engine_types[descr->type_num].descr,
                                       NPY_KEEPORDER, NPY_UNSAFE_CASTING, target)))
        .get();
}

// einsum computes in the type that holds the operands and `out`, unless it is given one.
bool Contraction::choose_einsum_dtype() {
    PyArray_Descr* descrs[TUNED_MOST_OPERANDS + 1];
    int count = 0;
    while (count < count_) descrs[count] = PyArray_DESCR(array(count)), ++count;
    if (out_) descrs[count++] = PyArray_DESCR(out_.array());
    const auto all = [&](auto holds) { return std::all_of(descrs, descrs + count, holds); };
    PyArray_Descr* plain = engine_types[descrs[0]->type_num].descr;
    if (!request_.dtype && !request_.casting && all([&](auto* own) { return own == plain; })) {
        descr_ = Ref::to(plain);
        return true;
    }
    PyArray_Descr* chosen = nullptr;
    if (request_.casting && !PyArray_CastingConverter(request_.casting, &casting_)) return false;
    if (request_.dtype && !PyArray_DescrConverter(request_.dtype, &chosen)) return false;
    // The result would keep a byte order that is asked for, and some of the operands' metadata.
    const bool is_plain = (!chosen || PyDataType_ISNOTSWAPPED(chosen)) &&
                          all([](auto* own) { return !PyDataType_METADATA(own); });
    descr_ = Ref(chosen ? chosen : PyArray_ResultType(0, nullptr, count, descrs));
    PyArray_Descr* descr = descr_.descr();
    if (!is_plain || !descr || !engine_computes(descr)) return false;
    // NumPy may round an `out` of a lower kind in the middle of a sum.
    return all([&](auto* own) { return PyArray_CanCastTypeTo(own, descr, casting_); }) &&
           (!out_ || PyArray_CanCastTypeTo(descr, descrs[count_],
                                           std::min(casting_, NPY_SAME_KIND_CASTING)));
}

// With `optimize`, each of NumPy's steps has the dtype of its own operands. Integers may wrap there
// that would not in the result's, and `dtype` and `out` bear on some steps only.
bool Contraction::steps_keep_dtype() const {
    PyArray_Descr* descr = descr_.descr();
    int narrow = 0, whole = 0;
    for (int i = 0; i < count_; ++i) {
        PyArray_Descr* own = PyArray_DESCR(array(i));
        if (!PyArray_CanCastTypeTo(own, descr, NPY_SAFE_CASTING)) {
            return false;
        }
        whole += own->type_num == descr->type_num;
        if (own->type_num == descr->type_num || is_inexact(own)) continue;
        uint64_t summed_alone = masks_[i];
        for (int other = 0; other <= count_; ++other) {
            if (other != i) summed_alone &= ~masks_[other];
        }
        if (summed_alone || ++narrow > 1) return false;
    }
    if (!request_.dtype && !request_.casting && !out_) return true;
    return whole == count_ && !PyDataType_METADATA(descr) &&
           (!out_ || PyArray_TYPE(out_.array()) == descr->type_num);
}

bool Contraction::choose_dtype() {
    if (!is_einsum()) {
        Request like = request_;
        like.entry = is_ufunc(request_.entry) ? Entry::matmul : Entry::dot;
        descr_ = resolve_dtype(like, array(0), array(1), out_.array());
        return descr_ || refuse(Reason::dtype);
    }
    if (!choose_einsum_dtype()) {
        PyErr_Clear();
        descr_ = {};
        return refuse(Reason::dtype);
    }
    return !request_.optimize || (!has_subclass_ && steps_keep_dtype()) || refuse(Reason::steps);
}

// The engine widens operands as it reads them. Only others are replaced by copies.
bool Contraction::convert_operands() {
    PyArray_Descr* descr = descr_.descr();
    bool converted = false;
    for (int i = 0; i < count_; ++i) {
        PyArray_Descr* own = PyArray_DESCR(array(i));
        const bool widens = own == descr || PyArray_CanCastTypeTo(own, descr, NPY_SAFE_CASTING);
        if (widens && PyArray_ISBEHAVED_RO(array(i))) continue;
        const npy_intp size = PyArray_SIZE(array(i));
        if (is_einsum() && request_.mode != TUNED_MODE_REPRODUCIBLE &&
            size > elements_copied_anyway && work_ < uses_worth_a_copy * size) {
            return refuse(Reason::copy);
        }
        PyArray_Descr* target = widens ? engine_types[own->type_num].descr : descr;
        Ref copy(PyArray_NewLikeArray(array(i), NPY_KEEPORDER, new_reference(target), false));
        if (!copy || !copy_into(copy.array(), array(i))) return false;
        arrays_[i] = std::move(copy);
        converted = true;
    }
    return !converted || measure();
}

}  // namespace tuned::binding
