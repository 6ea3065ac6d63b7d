// Sets up the prefetching of one block while the kernels work on the one before.
#pragma once
#include <cmath>
#include <cstdlib>

#include "algorithms/tiles.h"
#include "kernels/lookahead.h"

namespace tuned {

class NextBlock {
   public:
    // Asks for `rows` by `columns` elements of x. Scattered ones are not worth it.
    void add(Matrix x, Index rows, Index columns, Index size, Index shift = 0) {
        if (!has_contiguous_rows(x, columns, size) || (columns == 1 && x.row == size)) {
            x = x.transposed();
            std::swap(rows, columns);
            if (x.column != size) return;
        }
        const Index bytes = columns * size;
        if (x.row >= 0 && x.row < bytes + 2 * cache_line)
            add_runs(x.data, (rows - 1) * x.row + bytes, 1, 0, shift);
        else if (lines_in(bytes) <= short_run && rows > short_run)
            add_across(x, rows, bytes, shift);
        else
            add_runs(x.data, bytes, rows, x.row, shift);
    }

    void add_bytes(const char* data, Index bytes) { add_runs(data, bytes, 1, 0); }

    // Asks for what follows `count` matrices of a stack.
    void add_following(const Matrix& x, Index count, Index rows, Index columns, Index size) {
        if (x.next == 0) return;
        const Matrix following = x.at(0, 0, count);
        if (count == 1 || x.next == rows * x.row)
            add(following, count * rows, columns, size);
        else if (x.next == columns * x.column)
            add(following, rows, count * columns, size);
        else if (x.next > 0 && x.next <= 2 * rows * columns * size)
            add_runs(following.data, count * x.next, 1, 0);
    }

    // Spreads the lines over the steps that `block` takes. Null if there is nothing to fetch.
    Lookahead* spread_over(const Tiling& tiling, const Product& block) {
        if (regions_ == 0) return nullptr;
        const Index lanes = tiling.kernels->lanes, edge = tiling.has_dot_edge ? block.n % lanes : 0;
        const Index vectors = ((block.k - 1) >> __builtin_ctzll(lanes)) + 1;
        const double tiles =
            block.count * divide_up(block.m, tiling.mr) * divide_up(block.n - edge, tiling.nr);
        const double steps =
            (block.is_triangular() ? tiles / 2 : tiles) * (tiling.dots ? vectors : block.k) +
            (edge ? divide_up(block.m, dot_edge_rows) * vectors : 0);
        // It ends a little early, as a line that it missed would cost a whole trip to memory.
        const double steps_for_line = 0.97 * steps / lines_;
        for (int index = 0; index < regions_; ++index)
            pace(lookahead_.regions[index].first, asked_[index], steps_for_line, tiling);
        lookahead_.regions[regions_].first.steps = 0;
        lookahead_.into_l2 = tiling.into_l2;
        lookahead_.start();
        return &lookahead_;
    }

    // Starts again at the same pace, with each region moved on by its shift.
    void slide() {
        for (int index = 0; index < regions_; ++index) {
            Asked& asked = asked_[index];
            lookahead_.regions[index].first.at = asked.data += asked.shift;
            lookahead_.regions[index].runs = asked.runs;
        }
        if (regions_ > 0) lookahead_.start();
    }

   private:
    // Of so few lines, a run would take longer to start than to fetch.
    static constexpr Index short_run = 10;

    struct Asked {
        const char* data;
        Index bytes, runs, shift;
        Index rows, row;  // if each run takes one line of all these
    };

    // The most that a run can touch, wherever it starts.
    static Index lines_in(Index bytes) { return (bytes + 2 * cache_line - 2) / cache_line; }

    // A run gets its share of the steps, in whole turns of the tile's sets.
    static void pace(Lookahead::Run& run, const Asked& asked, double steps_for_line,
                     const Tiling& tiling) {
        const Index bytes = asked.bytes, lines = asked.rows ? asked.rows : lines_in(bytes),
                    turn = tiling.sets;
        const auto divided_up = [](Index total, Index each) {
            return Index(std::ceil(double(total) / each));
        };
        const Index least = steps_for_line > 0 ? turn : lines;
        const Index share = std::max(least, Index(lines * steps_for_line) & -turn);
        run.count = std::min(tiling.burst, divided_up(lines, share));
        if (asked.rows) {
            run.pitch = asked.row;
            run.steps = std::min(share, divided_up(lines, run.count));
            return;
        }
        run.pitch =
            std::min(cache_line, divided_up(bytes, std::max<Index>(share * run.count - 1, 1)));
        run.steps = std::min(share, divided_up(bytes + run.pitch, run.pitch * run.count));
    }

    void add_runs(const char* data, Index bytes, Index runs, Index stride, Index shift = 0) {
        asked_[regions_] = {data, bytes, runs, shift, 0, 0};
        lookahead_.regions[regions_++] = {{data, 0, 0, 0}, runs, stride};
        lines_ += runs * lines_in(bytes);
    }

    void add_across(const Matrix& x, Index rows, Index bytes, Index shift) {
        const Index runs = lines_in(bytes);
        asked_[regions_] = {x.data, bytes, runs, shift, rows, x.row};
        lookahead_.regions[regions_++] = {
            {x.data, 0, 0, 0}, runs, runs > 1 ? divide_up(bytes - 1, runs - 1) : 0};
        lines_ += runs * rows;
    }

    Lookahead lookahead_;
    Asked asked_[std::extent_v<decltype(Lookahead::regions)>];
    int regions_ = 0;
    Index lines_ = 0;
};

}  // namespace tuned
