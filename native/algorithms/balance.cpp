#include "algorithms/balance.h"

#include <cfenv>
#include <cmath>
#include <cstring>
#include <new>
#include <numeric>
#include <optional>
#include <vector>

#include "runtime/scratch.h"

namespace tuned {
namespace {

constexpr double most_spread = 4;  // between lines' magnitudes, before they are scaled apart
// The largest entry over the mean. Sparse and diagonal matrices have far more, and would see their
// small entries' products drown.
constexpr double most_spike = 64;
// How well the large steps of k in a coincide with those in b, from 0 to 1.
constexpr double least_overlap = 0.25;

char* bytes_of(void* data) { return static_cast<char*>(data); }

// An operand as lines (rows of a, or columns of b) by steps of k.
template <class Real>
class Operand {
    static constexpr Index size = sizeof(Real);

   public:
    Operand(const FastMethod& method, const Matrix& x, Index lines, Index depth)
        : method_(method), fast_(method.route->kernels->fast), x_(x), lines_(lines), depth_(depth) {
        survey();
    }

    const Matrix& matrix() const { return x_; }
    const std::vector<Real>& steps() const { return step_sums_; }
    double mean() const { return mean_; }
    double least_mean() const { return least_mean_; }
    double most_mean() const { return most_mean_; }
    bool is_finite() const { return std::isfinite(mean_); }
    bool is_even() const { return !has_zero_line_ && most_mean_ <= most_spread * least_mean_; }
    bool is_spiky() const { return largest_ > most_spike * mean_; }

    // Switches to a copy whose lines have means from 1 to 2. Returns the factors that undo that;
    // a line of zeros gets 0, which makes its results exactly zero.
    std::vector<Real> even_out() {
        std::vector<Real> undo(lines_, 1), factors(lines_, 1);
        if (is_even()) return undo;
        for (Index line = 0; line < lines_; ++line) {
            const double mean = double(line_sums_[line]) / depth_;
            undo[line] = mean > 0 ? std::ldexp(Real(1), std::ilogb(mean)) : 0;
            if (mean > 0) factors[line] = 1 / undo[line];
        }
        copy_.emplace(lines_ * depth_ * size);
        const Matrix from = x_;
        x_ = by_lines() ? Matrix{copy_->data(), depth_ * size, size}
                        : Matrix{copy_->data(), size, lines_ * size};
        std::vector<Real> ones(depth_, 1);
        if (by_lines())
            scale(method_, from, factors, ones, x_);
        else
            scale(method_, from.transposed(), ones, factors, x_.transposed());
        survey();
        return undo;
    }

    static void scale(const FastMethod& method, const Matrix& from, std::vector<Real>& of_rows,
                      std::vector<Real>& of_columns, const Matrix& to) {
        method.share(of_rows.size(), 1, [&](Span rows) {
            for (Index i = rows.start; i < rows.start + rows.length; ++i) {
                method.route->kernels->fast.scale_line(of_columns.size(), from.at(i, 0).data,
                                                       &of_rows[i], bytes_of(of_columns.data()),
                                                       to.at(i, 0).data);
                checkpoint(16 * of_columns.size());
            }
        });
    }

   private:
    bool by_lines() const { return x_.column == size; }

    void survey() {
        const Matrix x = by_lines() ? x_ : x_.transposed();
        const Index rows = by_lines() ? lines_ : depth_, columns = by_lines() ? depth_ : lines_;
        const Index each = std::max<Index>(64, divide_up(rows, 4 * method_.threads)),
                    parts = divide_up(rows, each);
        std::vector<Real> row_sums(rows), column_sums(parts * columns);
        std::vector<double> largest(parts);

        // Sums of magnitudes may overflow where the product does not.
        std::fexcept_t flags;
        std::fegetexceptflag(&flags, FE_ALL_EXCEPT);
        run_parts(method_.threads, parts, [&](Index part) {
            double most = 0;
            for (Index i = part * each; i < std::min(rows, (part + 1) * each); ++i) {
                const Magnitudes found = fast_.survey_line(columns, x.at(i, 0).data,
                                                           bytes_of(&column_sums[part * columns]));
                row_sums[i] = Real(found.sum);
                most = std::max(most, found.largest);
                checkpoint(16 * columns);
            }
            largest[part] = most;
        });
        for (Index index = columns; index < parts * columns; index += columns) {
            for (Index j = 0; j < columns; ++j) column_sums[j] += column_sums[index + j];
        }
        column_sums.resize(columns);
        line_sums_ = std::move(by_lines() ? row_sums : column_sums);
        step_sums_ = std::move(by_lines() ? column_sums : row_sums);

        largest_ = *std::max_element(largest.begin(), largest.end());
        mean_ = std::accumulate(line_sums_.begin(), line_sums_.end(), 0.0) / lines_ / depth_;
        least_mean_ = HUGE_VAL;
        most_mean_ = 0;
        has_zero_line_ = false;
        for (const double sum : line_sums_) {
            has_zero_line_ |= sum == 0;
            if (sum > 0) least_mean_ = std::min(least_mean_, sum / depth_);
            most_mean_ = std::max(most_mean_, sum / depth_);
        }
        std::fesetexceptflag(&flags, FE_ALL_EXCEPT);
    }

    const FastMethod& method_;
    const FastKernels& fast_;
    Matrix x_;
    const Index lines_, depth_;
    std::optional<Scratch> copy_;
    std::vector<Real> line_sums_, step_sums_;  // of magnitudes
    double mean_, largest_;
    double least_mean_, most_mean_;  // of the lines that are not all zeros
    bool has_zero_line_;
};

// Whether no entry, factor or sum can come near overflow, or lose bits to underflow.
template <class Real>
bool has_room(const Operand<Real>& a, const Operand<Real>& b, Real alpha, Index k) {
    using Limits = std::numeric_limits<Real>;
    if (!a.is_finite() || !b.is_finite() || !std::isfinite(alpha)) return false;
    if (a.least_mean() == 0 || b.least_mean() == 0 || a.most_mean() == 0 || b.most_mean() == 0)
        return false;
    // In exponents, so that this check itself cannot overflow.
    const int top = Limits::max_exponent - 24 - std::ilogb(double(k)),
              bottom = Limits::min_exponent + Limits::digits;
    const auto fits = [&](int low, int high) { return low >= bottom && high <= top; };
    const int a_low = std::ilogb(a.least_mean()), a_high = std::ilogb(a.most_mean());
    const int b_low = std::ilogb(b.least_mean()), b_high = std::ilogb(b.most_mean());
    const int scale = std::ilogb(alpha);
    return fits(a_low, a_high) && fits(b_low, b_high) && fits(scale, scale) &&
           fits(a_low + scale, a_high + scale) && fits(b_low + scale, b_high + scale) &&
           fits(a_low + b_low, a_high + b_high) &&
           fits(a_low + b_low + scale, a_high + b_high + scale);
}

// The cosine between the two operands' magnitudes along k.
template <class Real>
double overlap(const Operand<Real>& a, const Operand<Real>& b) {
    double both = 0, of_a = 0, of_b = 0;
    for (size_t p = 0; p < a.steps().size(); ++p) {
        // The floor keeps the squares from underflowing.
        const double x = a.steps()[p] / a.mean() + 1e-9, y = b.steps()[p] / b.mean() + 1e-9;
        both += x * y;
        of_a += x * x;
        of_b += y * y;
    }
    return both / std::sqrt(of_a * of_b);
}

}  // namespace

template <class Real>
bool multiply_balanced(const FastMethod& method, const Product& product, bool may_copy) {
    Real alpha = 1;
    if (product.update.alpha) std::memcpy(&alpha, product.update.alpha, sizeof alpha);
    Operand<Real> a(method, product.a, product.m, product.k),
        b(method, product.b.transposed(), product.n, product.k);
    if (!has_room(a, b, alpha, product.k)) return false;

    const bool copies = !a.is_even() || !b.is_even();
    std::vector<Real> row_factors, column_factors;
    if (copies) {
        // Undoing the scaling would also scale what the result held before.
        if (!may_copy || product.update.keep) return false;
        try {
            row_factors = a.even_out();
            column_factors = b.even_out();
        } catch (const std::bad_alloc&) {
            return false;
        }
    }
    if (a.is_spiky() || b.is_spiky() || !(overlap(a, b) >= least_overlap)) return false;

    // Paired rows add entries of a to entries of b, so those must be alike too.
    const int a_exponent = std::ilogb(a.mean()), b_exponent = std::ilogb(b.mean());
    Product scaled = product;
    scaled.a = a.matrix();
    scaled.b = b.matrix().transposed();
    // With copies of the operands, the packed blocks must take no more room than the result.
    FastMethod fitted = method;
    if (copies)
        fitted.kc = std::clamp<Index>(product.m * product.n / (product.m + product.n) * 7 / 8, 2,
                                      method.kc);
    multiply_strassen<Real>(fitted, scaled,
                            {std::ldexp(Real(1), -a_exponent), std::ldexp(Real(1), -b_exponent),
                             std::ldexp(alpha, a_exponent + b_exponent)});
    if (copies) Operand<Real>::scale(method, product.c, row_factors, column_factors, product.c);
    return true;
}

template bool multiply_balanced<float>(const FastMethod&, const Product&, bool);
template bool multiply_balanced<double>(const FastMethod&, const Product&, bool);

}  // namespace tuned
