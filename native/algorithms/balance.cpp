#include "algorithms/balance.h"

#include <cfenv>
#include <cmath>
#include <cstring>
#include <numeric>
#include <optional>
#include <random>
#include <vector>

#include "algorithms/cut.h"
#include "kernels/fast_contract.h"
#include "runtime/scratch.h"

namespace tuned {
namespace {

// By levels, for the error that longest_safe_chain estimates. With these, the worst that
// scripts/search_fast_error.py finds is about three quarters of the documented bound.
constexpr double error_budgets[] = {48, 56, 72, 96};
constexpr Index least_chain = 128;    // shorter ones cost more time than the fast methods save
constexpr double most_spread = 1.25;  // between the means of lines that are not worth scaling apart
// The chance that two entries of a line are alike. The roundings of like terms do not cancel.
constexpr double most_repetition = 1.0 / 16;
// How well the large steps of k in a coincide with those in b, from 0 to 1.
constexpr double least_overlap = 0.25;

char* bytes_of(void* data) { return static_cast<char*>(data); }

// The steps of k in each of the products that the recursion ends in.
Index leaf_depth(const Schedule& schedule, Index k) {
    return divide_up(k, 1 << schedule.fast.levels);
}

// Each of those is surveyed in pieces, which are its chains unless those are very short.
Index pieces_in_leaf(const Schedule& schedule, Index k) {
    return divide_up(leaf_depth(schedule, k), std::max(schedule.blocking.kc, least_chain));
}

// An operand as lines (rows of a, or columns of b) by steps of k.
template <class Real>
class Survey {
    using Limits = std::numeric_limits<Real>;
    static constexpr Index size = sizeof(Real);

   public:
    Survey(const Schedule& schedule, const Source& source)
        : schedule_(schedule),
          fast_(*schedule.route->kernels->fast),
          source_(source),
          lines_(source.lines),
          depth_(source.depth) {
        take();
    }

    // Again, if the schedule's blocks have changed.
    void take() {
        survey(1);
        // Entries may be in range although their squares are not.
        if (std::isnormal(Real(most_mean_)) &&
            std::abs(std::ilogb(most_mean_)) > Limits::max_exponent / 4)
            survey(std::ldexp(Real(1), -std::ilogb(most_mean_)));
    }

    const Source& source() const { return source_; }
    // The magnitude of a step's entries, over that of all.
    double step(Index p) const { return step_sums_[p] / (mean_ * lines_); }
    double least_mean() const { return least_mean_; }
    double most_mean() const { return most_mean_; }
    double peak() const { return peak_; }
    double repetition() const { return repetition_; }
    double sign_agreement() const { return sign_agreement_; }
    bool leans_negative() const { return leans_negative_; }
    double step_variation() const { return step_variation_; }
    bool is_finite() const { return std::isfinite(mean_); }
    bool has_zero_line() const { return has_zero_line_; }

    // Scales each line, as it is read, to a mean of 1. Returns the factors that undo that; a line
    // of zeros gets 0, which makes its results exactly zero. Powers of two would save a rounding,
    // but leave lines twice as large as others, which costs far more.
    std::vector<Real> even_out() {
        std::vector<Real> undo(lines_, 1);
        if (!has_zero_line_ && most_mean_ <= most_spread * least_mean_) return undo;
        factors_.assign(lines_, 1);
        for (Index line = 0; line < lines_; ++line) {
            undo[line] = line_sums_[line] / depth_;
            if (undo[line] > 0) factors_[line] = 1 / undo[line];
        }
        source_.scale_by(factors_.data());
        take();
        return undo;
    }

   private:
    bool by_lines() const { return source_.is_by_lines; }

    Real entry_at(Index line, Index step) const {
        const Span lines = {line, 1}, steps = {step, 1};
        Real entry, buffer;
        const Matrix x = by_lines() ? source_.read(lines, steps, bytes_of(&buffer))
                                    : source_.read(steps, lines, bytes_of(&buffer));
        std::memcpy(&entry, x.data, size);
        return entry;
    }

    // Whether products of such numbers leave bits to spare, so that their sums are not rounded.
    static bool is_short(Real value) {
        int exponent;
        const Real leading = std::ldexp(std::frexp(value, &exponent), (Limits::digits - 16) / 2);
        return leading == std::trunc(leading);
    }

    // Looks at a few entries, the same ones every time, for what sums of magnitudes cannot show.
    void sample() {
        constexpr int count = 256;
        struct {
            Real entry, next, other;
        } samples[count];
        std::minstd_rand random;
        const auto below = [&](Index end) {
            return Index(random() * double(end) / random.modulus);
        };
        // All loads come first, so that their cache misses overlap.
        for (auto& [entry, next, other] : samples) {
            const Index line = below(lines_), step = below(depth_ - 1), far = below(depth_ - 1);
            entry = entry_at(line, step);
            next = entry_at(line, std::min(step + 1, depth_ - 1));
            other = entry_at(line, far == step ? depth_ - 1 : far);
        }
        const auto sign = [](Real value) { return (value > 0) - (value < 0); };
        int pairs = 0, alike = 0, agreeing = 0, signs = 0;
        for (const auto& [entry, next, other] : samples) {
            signs += sign(entry);
            agreeing += sign(entry) * sign(next);
            if (entry == 0 || other == 0) continue;
            ++pairs;
            // A long sum has no room for the last bits of its terms.
            alike += std::abs(entry - other) < 256 * Limits::epsilon() * std::abs(entry) &&
                     !(entry == other && is_short(entry));
        }
        leans_negative_ = signs < 0;
        repetition_ = double(alike) / std::max(pairs, 1);
        sign_agreement_ = std::pow(double(agreeing) / count, 2);
    }

    // Fills in the block's sums, and returns the largest mean square of its lines.
    double survey_block(Span lines, Span steps, Real scale, Real* line_sums,
                        Real* step_sums) const {
        const Span down = by_lines() ? lines : steps, along = by_lines() ? steps : lines;
        const Index rows = down.length, columns = along.length;
        const Scratch buffer(source_.buffer_bytes(columns));
        const Index stride = padded_stride(columns * size);
        const Scratch across(2 * stride);
        std::memset(across.data(), 0, 2 * stride);
        char* squares_across = by_lines() ? nullptr : across.data() + stride;
        Real* row_sums = by_lines() ? line_sums : step_sums;
        double most = 0;
        for (Index i = 0; i < rows; ++i) {
            const char* row = source_.read({down.start + i, 1}, along, buffer.data()).data;
            const char* after = source_.place(down.start + i + 2, along.start);
            const Magnitudes found =
                fast_.survey_line({columns, row, after, &scale, across.data(), squares_across});
            row_sums[i] = Real(found.sum);
            most = std::max(most, found.squares);
            checkpoint(16 * columns);
        }
        std::memcpy(by_lines() ? step_sums : line_sums, across.data(), columns * size);
        if (squares_across) {
            const auto* squares = reinterpret_cast<const Real*>(squares_across);
            most = *std::max_element(squares, squares + columns);
        }
        return most / steps.length;
    }

    static void add_rows(std::vector<Real>& table, Index columns) {
        for (size_t index = columns; index < table.size(); index += columns) {
            for (Index j = 0; j < columns; ++j) table[j] += table[index + j];
        }
        table.resize(columns);
    }

    // `scale` brings the entries to where their squares are in range.
    void survey(Real scale) {
        const Index pieces =
            std::min(depth_, pieces_in_leaf(schedule_, depth_) << schedule_.fast.levels);
        const Index width = even_block(lines_, by_lines() ? 128 : 1024),
                    bands = divide_up(lines_, width);
        line_sums_.resize(pieces * lines_);
        step_sums_.resize(bands * depth_);
        std::vector<double> mean_squares(pieces * bands);
        run_parts(schedule_.threads(), pieces * bands, [&](Index part) {
            const Index piece = part % pieces, band = part / pieces;
            const Index first = piece * depth_ / pieces, end = (piece + 1) * depth_ / pieces;
            const Span lines = block_at(band * width, width, lines_);
            mean_squares[part] = survey_block(lines, {first, end - first}, scale,
                                              &line_sums_[piece * lines_ + lines.start],
                                              &step_sums_[band * depth_ + first]);
        });
        add_rows(line_sums_, lines_);
        add_rows(step_sums_, depth_);

        peak_ = std::sqrt(*std::max_element(mean_squares.begin(), mean_squares.end())) / scale;
        mean_ = std::accumulate(line_sums_.begin(), line_sums_.end(), 0.0) / lines_ / depth_;
        least_mean_ = HUGE_VAL;
        most_mean_ = 0;
        has_zero_line_ = false;
        for (const double sum : line_sums_) {
            has_zero_line_ |= sum == 0;
            if (sum > 0) least_mean_ = std::min(least_mean_, sum / depth_);
            most_mean_ = std::max(most_mean_, sum / depth_);
        }
        double squares = 0;
        for (Index p = 0; p < depth_; ++p) squares += step(p) * step(p);
        step_variation_ = std::sqrt(squares / depth_);
        sample();
    }

    const Schedule& schedule_;
    const FastKernels& fast_;
    Source source_;
    const Index lines_, depth_;
    std::vector<Real> factors_;                // of the lines, if they are evened out
    std::vector<Real> line_sums_, step_sums_;  // of magnitudes
    double mean_;
    double peak_;                    // the largest root mean square of a piece of a line
    double step_variation_;          // the root mean square of step()
    double repetition_;              // the chance that two entries of a line round alike in a sum
    double sign_agreement_;          // the squared correlation of neighbouring signs in a line
    double least_mean_, most_mean_;  // of the lines that are not all zeros
    bool has_zero_line_, leans_negative_;
};

// Whether no entry, factor or sum can come near overflow, or lose bits to underflow.
template <class Real>
bool has_room(const Survey<Real>& a, const Survey<Real>& b, Real alpha, Index k) {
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
double overlap(const Survey<Real>& a, const Survey<Real>& b, Index k) {
    double both = 0;
    for (Index p = 0; p < k; ++p) both += a.step(p) * b.step(p);
    return both / k / (a.step_variation() * b.step_variation());
}

// How many steps of a block may be summed in one register; or 0 if no useful number is safe.
//
// Any piece of any line may be added into the sums of any entry. By Cauchy-Schwarz those sums are
// then at most `risk` times what they would be if all magnitudes were the least line's mean, which
// is what the error is measured by. Independent roundings add up as the root of their number, so
// the error goes as risk * sqrt(chain / pieces + 2 * leaf / chain): the first term for the
// additions within chains, and the second for those of chains to the result.
template <class Real>
Index longest_safe_chain(const Schedule& schedule, const Survey<Real>& a, const Survey<Real>& b,
                         Index k) {
    const Index most = schedule.blocking.kc;
    double risk = a.peak() / a.least_mean() * (b.peak() / b.least_mean());
    // A sum that starts at its full size loses sqrt(3) times as much as one that grows evenly. It
    // may where some steps are large in all lines, or pairs of neighbours do not cancel.
    const double paired_start = schedule.fast.tile->paired_rows > 0
                                    ? 1 + 0.3 * (a.sign_agreement() + b.sign_agreement())
                                    : 1;
    risk *= std::min(std::sqrt(3.0), a.step_variation() * b.step_variation() * paired_start);

    const double room = std::pow(error_budgets[schedule.fast.levels] / risk, 2);
    const double leaf = leaf_depth(schedule, k), pieces = pieces_in_leaf(schedule, k);
    const double wanted = std::min<double>(most, leaf);
    if (wanted / pieces + 2 * leaf / wanted <= room) return most;
    // The larger chain that just fills the room; NaN if none fits.
    const double chain = pieces * (room + std::sqrt(room * room - 8 * leaf / pieces)) / 2;
    return chain >= least_chain && chain < wanted ? Index(chain) : 0;
}

// The same, for the schedule that the surveys go by. A survey in shorter pieces can vouch for more,
// so this halves the blocks and surveys again where that may find a safe chain.
template <class Real>
Index fit_chain(Schedule& schedule, Survey<Real>& a, Survey<Real>& b, Index k) {
    if (const Index chain = longest_safe_chain(schedule, a, b, k)) return chain;
    Index& kc = schedule.blocking.kc;
    const Index before = kc;
    kc = divide_up(even_block(leaf_depth(schedule, k), kc), 2);
    if (kc < least_chain || longest_safe_chain(schedule, a, b, k) == 0) {
        kc = before;
        return 0;
    }
    a.take();
    b.take();
    return longest_safe_chain(schedule, a, b, k);
}

// The survey's sums and squares may leave the range where the product does not.
class KeptFlags {
   public:
    KeptFlags() { std::fegetexceptflag(&flags_, FE_ALL_EXCEPT); }
    KeptFlags(const KeptFlags&) = delete;
    ~KeptFlags() { std::fesetexceptflag(&flags_, FE_ALL_EXCEPT); }

   private:
    std::fexcept_t flags_;
};

template <class Real>
void scale_entries(const Schedule& schedule, const Matrix& x, const std::vector<Real>& of_rows,
                   const std::vector<Real>& of_columns) {
    const Index n = of_columns.size(), bytes = 2 * n * sizeof(Real);
    share_pass(schedule, schedule.threads(), of_rows.size(), 1, bytes, [&](Span rows, Span) {
        for (Index i = rows.start; i < rows.end(); ++i) {
            char* row = x.at(i, 0).data;
            schedule.route->kernels->fast->scale_line(n, row, &of_rows[i], of_columns.data(), row);
            checkpoint(16 * n);
        }
    });
}

// With `computes` false, only says whether it would.
template <class Real>
bool balance(const Schedule& schedule, const Product& product, bool computes) {
    std::optional<KeptFlags> while_surveying(std::in_place);
    Real alpha = 1;
    if (product.update.alpha) std::memcpy(&alpha, product.update.alpha, sizeof alpha);
    Schedule fitted = schedule;
    Survey<Real> a(fitted, Source::a_of(schedule, product)),
        b(fitted, Source::b_of(schedule, product));
    if (!has_room(a, b, alpha, product.k)) return false;

    const Index leaf = leaf_depth(schedule, product.k);
    Index chain = fit_chain(fitted, a, b, product.k);
    const bool scales = chain == 0 || a.has_zero_line() || b.has_zero_line();
    std::vector<Real> row_factors, column_factors;
    if (scales) {
        // Undoing the scaling would also scale what the result held before.
        if (!schedule.fast.may_scale || product.update.keep) return false;
        row_factors = a.even_out();
        column_factors = b.even_out();
        chain = fit_chain(fitted, a, b, product.k);
    }
    if (chain == 0 || !(overlap(a, b, product.k) >= least_overlap)) return false;
    if (a.repetition() > most_repetition || b.repetition() > most_repetition) return false;
    if (!computes) return true;
    while_surveying.reset();

    // Thinner blocks of B may be wider.
    fitted.blocking.kc = chain;
    fitted.blocking.nc =
        schedule.blocking.nc * even_block(leaf, schedule.blocking.kc) / even_block(leaf, chain);

    // Paired rows add entries of a to entries of b, so those must be alike too: within sqrt(2).
    const int a_exponent = std::ilogb(a.peak());
    const int b_exponent =
        std::ilogb(b.peak() / std::ldexp(a.peak(), -a_exponent) * std::sqrt(2.0));
    // Nor should they cancel: a sum would then round away its many faint terms, all the same way.
    const Real sign = a.leans_negative() == b.leans_negative() ? 1 : -1;
    const Factors<Real> factors = {std::ldexp(Real(1), -a_exponent), std::ldexp(sign, -b_exponent),
                                   std::ldexp(sign * alpha, a_exponent + b_exponent)};
    with_writable_result(schedule, product, [&](const Product& writable) {
        multiply_strassen<Real>(fitted, a.source(), b.source(), writable, factors);
        if (scales) scale_entries(schedule, writable.c, row_factors, column_factors);
    });
    return true;
}

bool balance_either(const Schedule& schedule, const Product& product, bool computes) {
    return (schedule.route->size == 4 ? balance<float> : balance<double>)(schedule, product,
                                                                          computes);
}

}  // namespace

bool multiply_balanced(const Schedule& schedule, const Product& product) {
    return balance_either(schedule, product, true);
}

bool suits_balancing(const Schedule& schedule, const Product& product) {
    return balance_either(schedule, product, false);
}

}  // namespace tuned
