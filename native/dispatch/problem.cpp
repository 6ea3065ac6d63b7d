#include "dispatch/problem.h"

#include <cstring>
#include <utility>

namespace tuned {
namespace {

tuned_layout layout_of(const Matrix& x, Index rows, Index columns, Index size) {
    const auto is_dense = [&](Index outer, Index lines, Index inner, Index length) {
        return (length == 1 || inner == size) && (lines == 1 || outer == length * size);
    };
    if (is_dense(x.row, rows, x.column, columns)) return TUNED_LAYOUT_C;
    const bool by_columns = x.row == size && x.column != size;
    return by_columns && rows > 1 ? TUNED_LAYOUT_F : TUNED_LAYOUT_S;
}

tuned_kind kind_of(const tuned_problem& problem) {
    const Index m = problem.m, n = problem.n, k = problem.k;
    if (problem.batch > 1) return TUNED_KIND_STACK;
    if (is_tiny(m, n, k)) return TUNED_KIND_TINY;
    const Index short_side = std::min(m, n), long_side = std::max(m, n);
    if (short_side == 1) return TUNED_KIND_VECTOR;
    if (long_side <= 384 && k >= 10 * long_side) return TUNED_KIND_DEEP;
    if (short_side <= 128 && long_side >= 10 * short_side) {
        const bool along_k =
            m >= n ? problem.layout_a != TUNED_LAYOUT_F : problem.layout_b == TUNED_LAYOUT_F;
        return along_k ? TUNED_KIND_TALL_ROWS : TUNED_KIND_TALL_COLUMNS;
    }
    if (k <= 128 && long_side >= 10 * k) return TUNED_KIND_SHALLOW;
    return std::min(short_side, k) >= 256 ? TUNED_KIND_LARGE : TUNED_KIND_MEDIUM;
}

// Whether a factor, of the type that tuned_call describes, is exactly `value`.
bool equals(tuned_dtype dtype, const void* factor, int value) {
    const auto part = [&](auto number, int index) {
        std::memcpy(&number, static_cast<const char*>(factor) + index * sizeof number,
                    sizeof number);
        return number;
    };
    switch (dtype) {
        case TUNED_BOOL:
            return (part(uint8_t{}, 0) != 0) == value;
        case TUNED_FLOAT16:
        case TUNED_FLOAT32:
            return part(float{}, 0) == value;
        case TUNED_FLOAT64:
            return part(double{}, 0) == value;
        case TUNED_COMPLEX64:
            return part(float{}, 0) == value && part(float{}, 1) == 0;
        case TUNED_COMPLEX128:
            return part(double{}, 0) == value && part(double{}, 1) == 0;
        default:
            break;
    }
    switch (size_of(dtype)) {
        case 1:
            return part(int8_t{}, 0) == value;
        case 2:
            return part(int16_t{}, 0) == value;
        case 4:
            return part(int32_t{}, 0) == value;
        default:
            return part(int64_t{}, 0) == value;
    }
}

// Makes an axis along which b stays the same into more rows of a and c, if they line up.
bool fold_into_rows(Index size, Index a_stride, Index b_stride, Index c_stride, Index& rows,
                    Index& a_row, Index& c_row) {
    if (b_stride != 0) return false;
    if (rows == 1) {
        a_row = a_stride;
        c_row = c_stride;
    }
    if (a_stride != rows * a_row || c_stride != rows * c_row) return false;
    rows *= size;
    return true;
}

}  // namespace

bool is_gram(const tuned_call& call) {
    const tuned_matrix &a = call.a, &b = call.b;
    return a.data == b.data && call.m == call.n && call.m > 1 &&
           code_of(call.a_storage) == code_of(call.b_storage) && a.row_stride == b.column_stride &&
           (call.k == 1 || a.column_stride == b.row_stride) &&
           std::all_of(call.axes, call.axes + call.axis_count, [](const tuned_axis& axis) {
               return axis.size == 1 || axis.a_stride == axis.b_stride;
           });
}

tuned_problem normalised(tuned_problem problem) {
    if (problem.layout_b != TUNED_LAYOUT_B) return problem;
    Index rows;
    if ((problem.batch == 1 || problem.m == 1 || problem.layout_a != TUNED_LAYOUT_F) &&
        !__builtin_mul_overflow(problem.m, problem.batch, &rows)) {
        problem.m = rows;
        problem.batch = 1;
        problem.layout_b = TUNED_LAYOUT_C;
    }
    return problem;
}

void apply_factors(const tuned_call& call, Product& product) {
    if (call.alpha && !equals(call.dtype, call.alpha, 1)) {
        product.update.alpha = call.alpha;
        if (equals(call.dtype, call.alpha, 0)) product.k = 0;
    }
    if (call.beta && !equals(call.dtype, call.beta, 0)) {
        product.update.keep = true;
        if (!equals(call.dtype, call.beta, 1)) product.update.beta = call.beta;
    }
}

Work::Work(const tuned_call& call) : product(product_of(call)) {
    tuned_axis* const end = stack.axes + TUNED_MOST_AXES;
    tuned_axis* kept = end;  // filled from the innermost outwards
    for (int index = call.axis_count - 1; index >= 0; --index) {
        const tuned_axis& axis = call.axes[index];
        if (axis.size == 1) continue;
        if (axis.size > 0 && (fold_into_rows(axis.size, axis.a_stride, axis.b_stride, axis.c_stride,
                                             product.m, product.a.row, product.c.row) ||
                              fold_into_rows(axis.size, axis.b_stride, axis.a_stride, axis.c_stride,
                                             product.n, product.b.column, product.c.column))) {
            continue;
        }
        stack.size *= axis.size;
        if (kept != end && axis.a_stride == kept->size * kept->a_stride &&
            axis.b_stride == kept->size * kept->b_stride &&
            axis.c_stride == kept->size * kept->c_stride) {
            kept->size *= axis.size;
        } else {
            *--kept = axis;
        }
    }
    stack.axis_count = int(end - kept);
    std::memmove(stack.axes, kept, stack.axis_count * sizeof *kept);
    // The kernels loop over the innermost axis, which is worth little if it is short.
    constexpr Index short_axis = 16;
    if (stack.axis_count > 1 && stack.axes[stack.axis_count - 1].size < short_axis) {
        const auto by_size = [](const tuned_axis& x, const tuned_axis& y) {
            return x.size < y.size;
        };
        std::swap(stack.axes[stack.axis_count - 1],
                  *std::max_element(stack.axes, stack.axes + stack.axis_count, by_size));
    }
}

void Work::transpose() {
    product = product.transposed();
    for (int i = 0; i < stack.axis_count; ++i)
        std::swap(stack.axes[i].a_stride, stack.axes[i].b_stride);
}

void Work::unfold_rows() {
    stack.axes[stack.axis_count++] = {product.m, product.a.row, 0, product.c.row};
    stack.size *= std::exchange(product.m, 1);
}

}  // namespace tuned

tuned_class tuned_classify(const tuned_problem* problem) {
    return {tuned::kernel_type(problem->dtype), tuned::kind_of(tuned::normalised(*problem))};
}

tuned_problem tuned_problem_of(const tuned_call* call) {
    using namespace tuned;
    const Index k = call->k;
    const auto size = [&](tuned_storage x) { return size_of(format_of(x, call->dtype).dtype); };
    const auto dtype_alone = [](tuned_storage x) {
        return tuned_storage{x.is_cast, x.dtype, 0, 0};
    };
    const auto pose = [&](Index batch, Index m, Index n, const Matrix& a, const Matrix& b) {
        return tuned_problem{batch,
                             m,
                             n,
                             k,
                             call->dtype,
                             layout_of(a, m, k, size(call->a_storage)),
                             layout_of(b, k, n, size(call->b_storage)),
                             call->mode,
                             call->threads,
                             dtype_alone(call->a_storage),
                             dtype_alone(call->b_storage)};
    };
    tuned_problem problem = pose(1, call->m, call->n, matrix_of(call->a), matrix_of(call->b));
    bool b_is_shared = true;
    for (const tuned_axis* axis = call->axes; axis != call->axes + call->axis_count; ++axis) {
        problem.batch *= axis->size;
        b_is_shared &= axis->size == 1 || axis->b_stride == 0;
    }
    if (is_gram(*call))
        problem.layout_b = TUNED_LAYOUT_G;
    else if (problem.batch > 1 && b_is_shared)
        problem.layout_b = TUNED_LAYOUT_B;
    if (problem.batch <= 1) return problem;

    // The stack may fold in ways that the layouts cannot say. Then the problem is what runs.
    const Work work(*call);
    const Product& folded = work.product;
    const tuned_problem implied = normalised(problem);
    if (implied.m == folded.m && implied.n == folded.n) return problem;
    return pose(work.stack.size, folded.m, folded.n, folded.a, folded.b);
}
