// Covers one block with runs of tiles. It is all inline, so that a tiny product pays for no calls.
#pragma once
#include "algorithms/tiles.h"
#include "kernels/lookahead.h"

namespace tuned {

class Tiler {
   public:
    Tiler(const Tiling& tiling, const Product& block, const Panels& a, const Panels& b,
          Lookahead* lookahead)
        : tiling_(tiling), kernels_(*tiling.kernels), block_(block), a_(a), b_(b) {
        run_.a_row = a.line;
        run_.a_step = a.step;
        run_.b_stride = tiling.dots ? b.line : b.step;
        run_.c_row = block.c.row;
        run_.sets = tiling.sets;
        const Prefetch& ahead = run_.prefetch = tiling.prefetch;
        run_.has_distances =
            (ahead.a | ahead.b | ahead.l2 | ahead.c) || (lookahead && lookahead->into_l2);

        run_.lookahead = lookahead;
    }

    void cover() {
        const Index m = block_.m, n = block_.n, mr = tiling_.mr, nr = tiling_.nr;
        // A dot product has only two streams, which memory serves slowly if each chain ends them.
        if (m == 1 && n == 1) return cover_in_order();
        // A call covers a run of tiles, which is best the longest there is.
        if (m <= block_.count * mr && n <= block_.count * nr) return cover_stack();
        cover_each();
    }

    // Finishes each matrix of the stack before the next.
    void cover_in_order() {
        if (block_.m <= tiling_.mr && block_.n <= tiling_.nr && block_.k <= tiling_.chain)
            return cover_stack();
        cover_each();
    }

   private:
    void cover_each() {
        for (item_ = 0; item_ < block_.count; ++item_) cover_matrix();
    }

    void cover_matrix() {
        const Index m = block_.m, n = block_.n, mr = tiling_.mr, nr = tiling_.nr;
        const Index row_tiles = m / mr, panels = n / nr;
        Index group = 1;
        if (!block_.is_triangular() && !tiling_.tall) {
            group =
                n <= nr ? row_tiles : tiling_.group_bytes / (mr * (block_.k + n) * kernels_.size);
        }
        Index row_tile = 0;
        for (; std::min(group, row_tiles - row_tile) > panels; row_tile += group) {
            group = std::min(group, row_tiles - row_tile);
            for_each_chain([&] { run_down(row_tile, group); });
        }
        for (; row_tile * mr < m; ++row_tile) {
            for_each_chain([&] { run_across(row_tile, panels); });
        }
    }

    template <class Visit>
    void for_each_chain(const Visit& visit) {
        run_.update = block_.update;
        for (start_ = 0; start_ < block_.k; start_ += tiling_.chain) {
            run_.depth = std::min(tiling_.chain, block_.k - start_);
            visit();
            run_.update = block_.update.continued();
        }
    }

    void set_run(Index count, Index a_next, Index b_next, Index c_next) {
        run_.count = count;
        run_.a_next = a_next;
        run_.b_next = b_next;
        run_.c_next = c_next;
    }

    void cover_stack() {
        set_run(block_.count, a_.next, b_.next, block_.c.next);
        for_each_chain([&] {
            for (Index row_tile = 0; row_tile * tiling_.mr < block_.m; ++row_tile) {
                for (Index panel = 0; panel * tiling_.nr < block_.n; ++panel) run(row_tile, panel);
            }
        });
    }

    void run_down(Index row_tile, Index count) {
        set_run(count, a_.panel, 0, tiling_.mr * block_.c.row);
        for (Index panel = 0; panel * tiling_.nr < block_.n; ++panel) run(row_tile, panel);
    }

    void run_across(Index row_tile, Index whole_panels) {
        const Index nr = tiling_.nr;
        set_run(1, 0, b_.panel, nr * kernels_.size);
        Index panel = 0;
        const Index first_wanted = row_tile * tiling_.mr + block_.diagonal;
        if (first_wanted >= block_.n) return;
        if (first_wanted > 0) {
            panel = first_wanted / nr;
            const Index skipped = first_wanted % nr / kernels_.lanes * kernels_.lanes;
            if (skipped > 0) run(row_tile, panel++, skipped);
        }
        if (panel < whole_panels) {
            run_.count = whole_panels - panel;
            run(row_tile, panel);
            run_.count = 1;
            panel = whole_panels;
        }
        if (panel * nr < block_.n) run(row_tile, panel);
    }

    // Starts the run at this tile, less its first `skipped` columns.
    void run(Index row_tile, Index panel, Index skipped = 0) {
        const Index i = row_tile * tiling_.mr, j = panel * tiling_.nr + skipped;
        const Index rows = std::min(tiling_.mr, block_.m - i);
        const Index columns = std::min(tiling_.nr - skipped, block_.n - j);
        run_.a = a_.data + item_ * a_.next + row_tile * a_.panel + start_ * a_.step;
        run_.b =
            b_.data + item_ * b_.next + panel * b_.panel + skipped * b_.line + start_ * b_.step;
        run_.c = block_.c.at(i, j, item_).data;
        if (run_.has_distances) {
            run_.a_after = run_.a + (run_.a_next ? run_.count * run_.a_next : a_.panel);
            run_.b_after = b_.data;
        }
        if (tiling_.dots) return kernels_.dots[rows - 1][columns - 1](run_);
        const Index whole = (columns - 1) >> __builtin_ctzll(kernels_.lanes);
        run_.last_columns = columns - whole * kernels_.lanes;
        if (tiling_.tall && rows == tiling_.mr && columns == tiling_.nr) return tiling_.tall(run_);
        const auto& by_rows = kernels_.tiles[run_.last_columns < kernels_.lanes][whole];
        // Only the edge of a tall packed tile needs more than one pass.
        const Index most = kernels_.tile_rows[whole];
        for (Index left = rows; left > most; left -= most) {
            by_rows[most - 1](run_);
            run_.a += most * run_.a_row;
            run_.c += most * run_.c_row;
        }
        by_rows[rows <= most ? rows - 1 : (rows - 1) % most](run_);
    }

    const Tiling& tiling_;
    const Kernels& kernels_;
    const Product& block_;
    const Panels &a_, &b_;
    TileRun run_;
    Index item_ = 0;
    Index start_;  // of the chain
};

}  // namespace tuned
