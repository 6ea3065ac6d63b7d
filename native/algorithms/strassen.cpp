#include "algorithms/strassen.h"

#include <cstring>

#include "algorithms/blocks.h"
#include "algorithms/summed_operand.h"
#include "algorithms/sums.h"

namespace tuned {
namespace {

// For each of the seven products, the sign of each quadrant (11, 12, 21, 22) of A, B and C.
constexpr int signs[7][3][4] = {
    {{1, 0, 0, 1}, {1, 0, 0, 1}, {1, 0, 0, 1}},  {{0, 0, 1, 1}, {1, 0, 0, 0}, {0, 0, 1, -1}},
    {{1, 0, 0, 0}, {0, 1, 0, -1}, {0, 1, 0, 1}}, {{0, 0, 0, 1}, {-1, 0, 1, 0}, {1, 0, 1, 0}},
    {{1, 1, 0, 0}, {0, 0, 0, 1}, {-1, 1, 0, 0}}, {{-1, 0, 1, 0}, {1, 1, 0, 0}, {0, 0, 0, 1}},
    {{0, 1, 0, -1}, {0, 0, 1, 1}, {1, 0, 0, 0}},
};

// One team's work: the same box of each of the recursion's smallest products. No other team writes
// to those boxes of the result.
template <class Number>
class Strassen {
    using Sum = BlockSum<Number>;
    static constexpr Index size = sizeof(Number);

   public:
    Strassen(const Schedule& schedule, const Box& box)
        : schedule_(schedule),
          box_(box),
          tile_(*schedule.fast.tile),
          mr_(schedule.tiling.mr),
          nr_(schedule.tiling.nr) {}

    // Inlined into itself, it would take twice the room on a thread's stack.
    [[gnu::noinline]] void multiply(int levels, Index m, Index n, Index k, const Sum& a,
                                    const Sum& b, const Sum& c) const {
        if (a.count == 0 || b.count == 0 || c.count == 0) return;
        if (levels == 0) return multiply_box(k, a, b, c);
        m = divide_up(m, 2);
        n = divide_up(n, 2);
        k = divide_up(k, 2);
        for (const auto& [of_a, of_b, of_c] : signs) {
            multiply(levels - 1, m, n, k, quadrants(a, m, k, of_a), quadrants(b, k, n, of_b),
                     quadrants(c, m, n, of_c));
        }
    }

   private:
    static Sum quadrants(const Sum& whole, Index rows, Index columns, const int (&sign)[4]) {
        Sum made;
        for (int q = 0; q < 4; ++q) {
            if (sign[q])
                made.add(whole, {q / 2 * rows, rows}, {q % 2 * columns, columns}, Number(sign[q]));
        }
        return made;
    }

    void multiply_box(Index k, const Sum& all_a, const Sum& all_b, const Sum& all_c) const {
        const Sum c = all_c.block(box_.rows, box_.columns);
        if (c.count == 0) return;
        const SummedOperand<Number> a(schedule_, all_a.block(box_.rows, {0, k}), false);
        const SummedOperand<Number> b(schedule_, all_b.block({0, k}, box_.columns).transposed(),
                                      true);
        const Product sizes = {box_.rows.length, box_.columns.length, k, {}, {}, {}, {}};
        Rounds(schedule_, a, b, sizes).for_each_part([&](const Round& round, const Box& part) {
            for (BlockWalk walk(schedule_, round, part); !walk.has_ended(); walk.advance()) {
                const Span rows = walk.rows(), columns = walk.columns(), depth = walk.depth();
                multiply_block(rows.length, columns.length, round_up(depth.length, 2),
                               walk.a.take(rows, depth), walk.b.take(columns, depth),
                               c.block(rows, columns));
            }
        });
    }

    void multiply_block(Index m, Index n, Index depth, const Panels& a, const Panels& b,
                        const Sum& c) const {
        if (c.count == 0) return;
        PairedRun run = {};
        run.a_row = a.line;
        run.c_row = c.terms[0].x.row;
        run.depth = depth;
        run.b_ahead = schedule_.tiling.prefetch.b;
        for (Index i = 0; i < m; i += mr_) {
            run.a = a.after(i / mr_).data;
            run.a_after = run.a + a.panel;
            for (Index j = 0; j < n; j += nr_) {
                run.b = b.after(j / nr_).data;
                multiply_tile(run, c.block({i, mr_}, {j, nr_}));
                run.a_after += std::min<Index>(2 * depth * size, run.a + 2 * a.panel - run.a_after);
            }
            checkpoint(mr_ * n * depth);
        }
    }

    void multiply_tile(PairedRun run, const Sum& c) const {
        PairedRun::Target targets[most_line_terms];
        bool whole = true;
        for (int t = 0; t < c.count; ++t) {
            targets[t] = {c.terms[t].x.data, &c.terms[t].factor};
            whole &= c.terms[t].rows == mr_ && c.terms[t].columns == nr_;
        }
        run.targets = targets;
        run.target_count = c.count;
        if (c.count == 0) return;
        if (whole) return tile_.multiply(run);

        const Number one = 1;
        const Scratch tile(mr_ * nr_ * size);
        std::memset(tile.data(), 0, mr_ * nr_ * size);
        targets[0] = {tile.data(), &one};
        run.target_count = 1;
        run.c_row = nr_ * size;
        tile_.multiply(run);
        for (const auto* term = c.terms; term != c.terms + c.count; ++term) {
            for (Index i = 0; i < term->rows; ++i) {
                char* row = term->x.at(i, 0).data;
                const LineTerm lines[] = {{row, &one},
                                          {tile.data() + i * run.c_row, &term->factor}};
                schedule_.tiling.kernels->fast->sum_lines(term->columns, lines, 2, 0, row);
            }
        }
    }

    const Schedule& schedule_;
    const Box box_;
    const PairedKernel& tile_;
    const Index mr_, nr_;
};

}  // namespace

template <class Number>
void multiply_strassen(const Schedule& schedule, const Product& product, Factors<Number> factors) {
    const Index m = product.m, n = product.n, k = product.k;
    const Grid& grid = schedule.grid;
    const int levels = schedule.fast.levels;
    if (!product.update.keep || product.update.beta)
        scale_result(schedule, schedule.threads(), product);
    const Product smallest = {
        divide_up(m, 1 << levels), divide_up(n, 1 << levels), k, {}, {}, {}, {}};
    run_teams(grid.teams, grid.team_size, grid.boxes.rows * grid.boxes.columns, [&](Index index) {
        const Box box =
            box_of(smallest, schedule.tiling, grid.boxes.rows, grid.boxes.columns, index);
        if (box.is_empty()) return;
        Strassen<Number>(schedule, box)
            .multiply(levels, m, n, k, {{{product.a, m, k, factors.a}}, 1},
                      {{{product.b, k, n, factors.b}}, 1}, {{{product.c, m, n, factors.c}}, 1});
    });
}

template void multiply_strassen(const Schedule&, const Product&, Factors<float>);
template void multiply_strassen(const Schedule&, const Product&, Factors<double>);
template void multiply_strassen(const Schedule&, const Product&, Factors<uint32_t>);
template void multiply_strassen(const Schedule&, const Product&, Factors<uint64_t>);

}  // namespace tuned
