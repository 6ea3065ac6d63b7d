// One thread's tiles of one of Strassen's products.
#pragma once
#include "algorithms/summed_operand.h"

namespace tuned {

// Adds tiles of a times b to all the blocks that `targets` has of c.
template <class Number>
class PairedTiles {
    static constexpr Index size = sizeof(Number);

   public:
    PairedTiles(const Schedule& schedule, const SummedOperand<Number>& a,
                const SummedOperand<Number>& b, const Matrix& c, const BlockSum<Number>& targets,
                int sibling)
        : schedule_(schedule),
          kernel_(*schedule.fast.tile),
          mr_(schedule.tiling.mr),
          nr_(schedule.tiling.nr),
          turns_(a.steps / kernel_.turn()),
          a_(a.panels(sibling)),
          b_(b.panels(sibling)),
          c_(c),
          targets_(targets),
          sums_(mr_ * nr_ * size),
          stretches_(targets.count * mr_ * sizeof(Stretch)) {
        run_.a_row = a_.line;
        run_.c_row = c.row;
        run_.depth = a.steps;
        run_.paired_depth = kernel_.paired_depth(a.steps);
        run_.b_ahead = schedule.tiling.prefetch.b;
        run_.sums = sums_.data();
        cut_into_stretches();
    }

    // Spans count tiles. The panels of B stay in L2 while the rows of A pass.
    void multiply(Span rows, Span columns) {
        run_.a_pace = std::min(cache_line, divide_up(a_.panel, columns.length * turns_));
        for (Index i = rows.start; i < rows.end(); ++i) {
            run_.a = a_.after(i).data;
            run_.a_after = run_.a + a_.panel;
            for (Index j = columns.start; j < columns.end(); ++j) {
                run_.b = b_.after(j).data;
                multiply_tile(i * mr_, j * nr_, i + 1 == rows.end() && j + 1 == columns.end());
                run_.a_after += turns_ * run_.a_pace;
            }
            checkpoint(mr_ * columns.length * nr_ * run_.depth);
        }
    }

   private:
    void cut_into_stretches() {
        auto* stretches = reinterpret_cast<Stretch*>(stretches_.data());
        const Index each = mr_ / kernel_.stretch_rows, count = targets_.count * each;
        for (Index index = 0; index < count; ++index) {
            const auto& target = targets_.terms[index / each];
            const Index i = index % each * kernel_.stretch_rows;
            stretches[index] = {c_.at(target.rows.start + i, target.columns.start).data - c_.data,
                                sums_.data() + i * nr_ * size, &target.factor,
                                turns_ / count + (index < turns_ % count), !target.is_fresh};
            whole_rows_ = std::min(whole_rows_, target.rows.length);
            whole_columns_ = std::min(whole_columns_, target.columns.length);
        }
        run_.stretches = stretches;
        run_.stretch_count = int(count);
    }

    // Leaves it to the next tile to add this one to the result, if that can.
    void multiply_tile(Index row, Index column, bool is_last) {
        char* place = c_.at(row, column).data;
        run_.c = place;
        kernel_.multiply(run_);
        const bool is_whole = row + mr_ <= whole_rows_ && column + nr_ <= whole_columns_;
        run_.c_before = is_whole && !is_last ? place : nullptr;
        if (run_.c_before) return;
        for (const auto& target : targets_.block({row, mr_}, {column, nr_})) {
            const Index rows = target.rows.length, columns = target.columns.length;
            char* to = c_.at(target.rows.start, target.columns.start).data;
            const SumRun::Term tile = {sums_.data(), nr_ * size, &target.factor};
            schedule_.tiling.kernels->fast->sum_blocks(
                {{tile}, 1, rows, columns, 0, !target.is_fresh, to, c_.row, columns, 0});
        }
    }

    const Schedule& schedule_;
    const PairedKernel& kernel_;
    const Index mr_, nr_, turns_;
    const Panels a_, b_;
    const Matrix c_;
    const BlockSum<Number>& targets_;
    const Scratch sums_, stretches_;
    Index whole_rows_ = unbounded, whole_columns_ = unbounded;  // that every target has
    PairedRun run_ = {};
};

}  // namespace tuned
