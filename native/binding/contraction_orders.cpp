// Asks the analysis for the order of the result's axes in memory, and for the order of products.
#include "binding/contraction.h"

#include <cstdlib>
#include <cstring>

#include "binding/analysis.h"

namespace tuned::binding {
namespace {

// In multiply-adds of NumPy's own loop. Finding an order takes as long as the second of these, so
// below it one order serves all sizes. Below the first, no order is much quicker than another.
constexpr double work_worth_an_order = 1 << 8, work_worth_its_own_order = 1 << 16;
// With `optimize`, NumPy does much less than that loop.
constexpr double work_worth_its_own_order_with_optimize = 1 << 20;
constexpr int64_t typical_size = 4;

// To two binary digits: 1, 2, 3, 4, 6, 8, 12...
int64_t rounded(int64_t size) {
    const int dropped = std::max(0, 62 - __builtin_clzll(static_cast<uint64_t>(size)));
    return size >> dropped << dropped;
}

}  // namespace

// As NumPy sees it, after it has taken the diagonals.
bool Contraction::is_fortran(int operand) const {
    const uint8_t* label = bytes_in(labels_) + 2;
    for (int i = 0; i < operand; ++i) label += PyArray_NDIM(array(i));
    int64_t stride = PyArray_ITEMSIZE(array(operand));
    uint64_t unseen = masks_[operand];
    for (int axis = 0; axis < PyArray_NDIM(array(operand)); ++axis) {
        const int index = label[axis];
        if (!(unseen >> index & 1)) continue;
        if (strides_of(operand)[index] != stride) return false;
        unseen ^= uint64_t{1} << index;
        stride *= sizes_[index];
    }
    return true;
}

// Never NPY_ANYORDER.
bool Contraction::choose_order(NPY_ORDER& order) {
    order = is_einsum() || is_ufunc(request_.entry) ? NPY_KEEPORDER : NPY_CORDER;
    if (request_.order && !PyArray_OrderConverter(request_.order, &order)) {
        PyErr_Clear();
        return refuse(Reason::keyword);
    }
    if (order != NPY_ANYORDER) return true;
    if (request_.optimize) return refuse(Reason::steps);
    order = NPY_FORTRANORDER;
    for (int i = 0; i < count_; ++i) {
        if (!is_fortran(i)) order = NPY_CORDER;
    }
    return true;
}

// As tuned/result_layout.py describes them.
Ref Contraction::stride_ranks() const {
    Ref ranks = bytes_of(nullptr, count_ * index_count_);
    if (!ranks) return {};
    char* rank = PyBytes_AS_STRING(ranks.get());
    for (int i = 0; i < count_; ++i) {
        const int64_t* strides = strides_of(i);
        for (int index = 0; index < index_count_; ++index, ++rank) {
            const int64_t step = std::abs(strides[index]);
            *rank = static_cast<char>((masks_[i] >> index & 1) + (step != 0));
            for (int other = 0; step && other < index_count_; ++other) {
                *rank += strides[other] && std::abs(strides[other]) < step;
            }
        }
    }
    return ranks;
}

bool Contraction::choose_layout() {
    NPY_ORDER order;
    if (!choose_order(order)) return false;
    PyObject* optimize = request_.optimize ? request_.optimize.get() : Py_False;
    const bool has_choice = !out_ && result_ndim_ > 1;
    // The analysis also checks `optimize`, and says if NumPy's last step gives a scalar.
    const bool follows_steps =
        request_.optimize && (optimize != Py_True || request_.spacing > 1 || !result_ndim_ ||
                              (has_choice && order == NPY_KEEPORDER));
    Ref layout;
    if (follows_steps || (has_choice && (order != NPY_CORDER || is_ufunc(request_.entry)))) {
        const char* letter = order == NPY_CORDER ? "C" : order == NPY_FORTRANORDER ? "F" : "K";
        // Sizes bear on the path, and on the order of the axes after any step but the last.
        const bool has_temporaries = follows_steps && (count_ > 2 || PyTuple_Check(optimize));
        const int size_count = has_temporaries ? index_count_ : 0;
        layout = ask(analysis.layout_of, indices_.get(), Ref(PyUnicode_FromOrdinal(*letter)).get(),
                     stride_ranks().get(), follows_steps ? optimize : Py_False,
                     bytes_of(sizes_, size_count * sizeof *sizes_).get());
        if (!layout) return false;
        if (layout.get() == Py_None) return refuse(Reason::keyword);
    }
    keeps_array_ = request_.keeps_array || request_.entry == Entry::tensordot ||
                   (layout && bytes_in(layout)[0]);
    npy_uintp stride = PyDataType_ELSIZE(descr_.descr());  // wraps if allocating is going to fail
    for (int place = result_ndim_ - 1; place >= 0; --place) {
        const int axis = layout ? bytes_in(layout)[place + 1] : place;
        new_strides_[axis] = static_cast<npy_intp>(stride);
        stride *= shape_[axis];
    }
    return true;
}

// The order depends on the sizes alone, and never on which calls came before.
bool Contraction::choose_path() {
    PyObject* optimize = request_.optimize ? request_.optimize.get() : Py_False;
    job_.path = nullptr;
    job_.temporary_limit = 0;
    if (count_ < 3 || (work_ < work_worth_an_order && !PyTuple_Check(optimize))) return true;
    const bool has_own_order = work_ >= (request_.optimize ? work_worth_its_own_order_with_optimize
                                                           : work_worth_its_own_order);
    int64_t sizes[TUNED_MOST_AXES];
    for (int index = 0; index < index_count_; ++index) {
        sizes[index] = has_own_order ? rounded(sizes_[index]) : typical_size;
    }
    path_ = ask(analysis.order_of, bytes_of(masks_.data(), (count_ + 1) * sizeof(uint64_t)).get(),
                bytes_of(sizes, index_count_ * sizeof *sizes).get(), optimize);
    if (!path_) return false;
    std::memcpy(&job_.temporary_limit, bytes_in(path_), sizeof(int64_t));
    job_.path = reinterpret_cast<const int32_t*>(bytes_in(path_) + sizeof(int64_t));
    return true;
}

}  // namespace tuned::binding
