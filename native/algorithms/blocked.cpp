// The ordinary product in cache blocks. While the tiles cover one, they prefetch the next.
#include "algorithms/algorithms.h"
#include "algorithms/blocks.h"
#include "algorithms/lookahead.h"
#include "algorithms/sums.h"

namespace tuned {
namespace {

// One part's share of one round. `piece` is that of the product which lies in `box`.
class Part {
   public:
    Part(const Schedule& schedule, const Round& round, const Product& piece, const Box& box)
        : schedule_(schedule),
          round_(round),
          piece_(piece),
          box_(box),
          walk_(schedule, round, box) {}

    void multiply() {
        const Tiling& tiling = schedule_.tiling;
        while (!walk_.has_ended()) {
            Product block = current();
            Panels a = walk_.a.take(walk_.rows(), walk_.depth());
            Panels b = walk_.b.take(walk_.columns(), walk_.depth());
            const Series repeats = repeats_of_block();
            walk_.advance();
            NextBlock next;
            const Product coming = current();
            if (tiling.burst > 0 && (!walk_.has_ended() || piece_.followed))
                ask(next, block, coming);
            block.k = divide_up(block.k, tiling.kernels->group);
            Lookahead* const lookahead = next.spread_over(tiling, block);
            const Index a_shift = coming.a.data - block.a.data,
                        b_shift = coming.b.data - block.b.data,
                        c_shift = coming.c.data - block.c.data;
            for (Index left = repeats.count;; --left) {
                multiply_tiles(tiling, block, a, b, lookahead);
                checkpoint(block.m * block.n * block.k);
                if (left == 0) break;
                for (char** data : {&a.data, &block.a.data}) *data += a_shift;
                for (char** data : {&b.data, &block.b.data}) *data += b_shift;
                block.c.data += c_shift;
                block.update = coming.update;
                next.slide();
            }
            walk_.skip(repeats);
        }
    }

   private:
    using Series = BlockWalk::Series;

    // Thin blocks take little longer than working one out does. These differ from the current one
    // only in where they lie, and so does the block after each.
    Series repeats_of_block() const {
        Series series = walk_.series();
        const bool moves_a = series.along != Series::columns,
                   moves_b = series.along != Series::rows;
        const bool is_alike = !(moves_a && round_.a.is_copied) &&
                              !(moves_b && round_.b.is_copied) &&
                              (series.along == Series::depth || !piece_.is_triangular());
        series.count = is_alike ? std::max<Index>(series.count - 1, 0) : 0;
        return series;
    }

    Product current() const {
        const Span rows = walk_.rows(), columns = walk_.columns();
        return piece_.block({rows.start - box_.rows.start, rows.length},
                            {columns.start - box_.columns.start, columns.length}, walk_.depth());
    }

    // Asks for what the coming block needs and the cache does not hold. After the last block, that
    // is the first of the stack's next matrix.
    void ask(NextBlock& next, const Product& block, const Product& coming) const {
        const Span depth = walk_.depth();
        const Index most = schedule_.memory.prefetched;
        const auto ask_for = [&](Matrix Product::* which, Index rows, Index columns, Index size,
                                 bool is_held) {
            const Matrix& x = coming.*which;
            // A bigger region would push out what is in use before its own turn came.
            if (rows * columns * size > most) return;
            if (walk_.has_ended())
                next.add_following(x, 1, rows, columns, size);
            else if (!is_held)
                next.add(x, rows, columns, size, x.data - (block.*which).data);
        };
        const auto ask_shelf = [&](const Shelf& shelf, Span lines, Index tile, bool is_held) {
            const Panels panels = shelf.panels(lines, depth);
            const Index bytes = divide_up(lines.length, tile) * panels.panel;
            if (!is_held && bytes <= most) next.add_bytes(panels.data, bytes);
        };
        const bool holds_a = walk_.a.holds(walk_.rows(), depth);
        const bool holds_b = walk_.b.holds(walk_.columns(), depth);
        if (round_.a_shelf)
            ask_shelf(*round_.a_shelf, walk_.rows(), schedule_.tiling.mr, holds_a);
        else if (!coming.has_a_within_b())
            ask_for(&Product::a, coming.m, coming.k, schedule_.a().size, holds_a);
        if (round_.b_shelf && schedule_.copies_b())
            ask_shelf(*round_.b_shelf, walk_.columns(), schedule_.tiling.nr, holds_b);
        else
            ask_for(&Product::b, coming.k, coming.n, schedule_.b().size, holds_b);
        // A kept C is updated too often to leave the cache.
        const bool c_stays = schedule_.blocking.kept == Kept::c && piece_.k > round_.kc;
        if (schedule_.fetches_result(piece_))
            ask_for(&Product::c, coming.m, coming.n, schedule_.c().size,
                    c_stays || coming.c.data == block.c.data);
    }

    const Schedule& schedule_;
    const Round& round_;
    const Product& piece_;
    const Box box_;
    BlockWalk walk_;
};

}  // namespace

bool stages_in_parts(const Schedule& schedule, const Product& product) {
    if (schedule.grid.part_rows * schedule.grid.part_columns == 1) return false;
    if (product.k > schedule.slab || may_saturate(*schedule.route)) return false;
    const auto a = StridedOperand::a_of(schedule, product);
    const auto b = StridedOperand::b_of(schedule, product);
    return Rounds(schedule, a, b, product).span_depth();
}

void multiply_blocked(const Schedule& schedule, const Product& product) {
    const auto a = StridedOperand::a_of(schedule, product);
    const auto b = StridedOperand::b_of(schedule, product);
    Rounds(schedule, a, b, product).for_each_part([&](const Round& round, const Box& part) {
        Product piece = product.block(part.rows, part.columns);
        piece.followed = product.followed;
        through_sums(schedule, 1, piece, [&](const Product& staged, Box box) {
            box.rows.start += part.rows.start;
            box.columns.start += part.columns.start;
            Part(schedule, round, staged, box).multiply();
        });
    });
}

}  // namespace tuned
