#include "algorithms/strassen.h"

#include <cstring>

#include "algorithms/paired_tiles.h"

namespace tuned {
namespace {

template <class Number>
struct Whole {
    const Source &a, &b;
    const Product& product;
    Factors<Number> factors;
};

// One team's work: the same box of each of the recursion's smallest products. No other team writes
// to those boxes of the result.
//
// It goes in rounds. Each packs some rows of A, unless the last did, and some columns of B onto
// shelves, for the seven siblings of the lowest level, and then multiplies them.
template <class Number>
class Strassen {
    using Sum = BlockSum<Number>;
    using Summed = SummedOperand<Number>;

   public:
    Strassen(const Schedule& schedule, const Whole<Number>& whole, const Box& box)
        : schedule_(schedule),
          whole_(whole),
          box_(box),
          mr_(schedule.tiling.mr),
          nr_(schedule.tiling.nr),
          siblings_(schedule.fast.siblings()),
          k_(divide_up(whole.product.k, 1 << schedule.fast.levels)),
          kc_(even_block(k_, schedule.blocking.kc, schedule.fast.tile->turn())),
          line_bytes_(packed_line_bytes(schedule, kc_)),
          room_(schedule.memory.shelf / line_bytes_),
          rows_(even_block(box.rows.length, room_ - std::min(room_ / 8, box.columns.length), mr_)),
          columns_(even_block(box.columns.length, room_ - rows_, nr_)),
          a_bytes_(round_up(rows_, mr_) * line_bytes_),
          b_bytes_(round_up(columns_, nr_) * line_bytes_),
          shelves_(siblings_ * (a_bytes_ + b_bytes_)) {}

    void multiply() const {
        for (Index product = 0; product < schedule_.fast.products(); product += siblings_) {
            for (Index i = box_.rows.start; i < box_.rows.end(); i += rows_) {
                const Span rows = block_at(i, rows_, box_.rows.end());
                for (Index p = 0; p < k_; p += kc_) {
                    for (Index j = box_.columns.start; j < box_.columns.end(); j += columns_) {
                        multiply_round(product, {rows, block_at(j, columns_, box_.columns.end())},
                                       block_at(p, kc_, k_));
                    }
                }
            }
        }
    }

   private:
    void multiply_round(Index product, const Box& box, Span depth) const {
        const int threads = schedule_.grid.team_size;
        const Summed a(schedule_, whole_.a, of_a, box.rows.length, depth.length, shelves_.data(),
                       a_bytes_);
        const Summed b(schedule_, whole_.b, of_b, box.columns.length, depth.length,
                       shelves_.data() + siblings_ * a_bytes_, b_bytes_);
        run_parts(threads, threads, [&](Index part) {
            if (box.columns.start == box_.columns.start)
                pack(a, product, of_a, {box.rows, depth}, part);
            pack(b, product, of_b, {depth, box.columns}, part);
        });
        const bool is_fresh = depth.start == 0 && !whole_.product.update.keep;
        const Index parts = threads == 1 ? 1 : threads * schedule_.grid.spare;
        // One after another, as they add to the same blocks.
        for (int sibling = 0; sibling < siblings_; ++sibling) {
            const Sum targets = blocks_of(product + sibling, of_c, box, is_fresh);
            if (targets.count == 0) continue;
            run_parts(threads, parts, [&](Index part) {
                PairedTiles<Number> tiles(schedule_, a, b, whole_.product.c, targets, sibling);
                multiply_part(tiles, a.lines / mr_, b.lines / nr_, parts, part);
            });
        }
    }

    // What lies within `box` of the blocks that make up a matrix of one of the smallest products.
    // Each digit of the product's number, in base 7, picks the quadrants of one level. A `quadrant`
    // takes the place of the lowest level's.
    [[gnu::noinline]] Sum blocks_of(Index product, Role role, const Box& box, bool is_fresh,
                                    int quadrant = -1) const {
        const Product& whole = whole_.product;
        Index rows = role == of_b ? whole.k : whole.m, columns = role == of_a ? whole.k : whole.n;
        Sum sum = {{{{0, rows}, {0, columns}, whole_.factors[role], is_fresh}}, 1};
        for (Index unit = schedule_.fast.products() / 7; unit > 0; unit /= 7) {
            rows = divide_up(rows, 2);
            columns = divide_up(columns, 2);
            const Index digit = product / unit % 7;
            const Quadrants picked = unit == 1 && quadrant >= 0 ? Quadrants{quadrant, quadrant, 0}
                                                                : strassen_table[digit][role];
            sum = sum.of_quadrants(picked, digit, rows, columns);
        }
        return sum.block(box.rows, box.columns);
    }

    // One thread's share. Not inlined, so that the tiles do not pay for its room on the stack.
    [[gnu::noinline]] void pack(const Summed& operand, Index product, Role role, const Box& box,
                                Index part) const {
        const bool is_turned = role == of_a ? !whole_.a.is_by_lines : whole_.b.is_by_lines;
        Sum sums[4];
        for (int q = 0; q < (siblings_ > 1 ? 4 : 1); ++q) {
            sums[q] = blocks_of(product, role, box, false, q);
            if (is_turned) sums[q].transpose();
        }
        operand.pack(sums,
                     even_share(operand.lines, schedule_.grid.team_size, part, operand.tile_lines));
    }

    // A round's tiles are counted by blocks of columns, and within each by rows. A part takes an
    // even share of them, so it brings few blocks into L2.
    void multiply_part(PairedTiles<Number>& tiles, Index strips, Index panels, Index parts,
                       Index part) const {
        const Span share = even_share(strips * panels, parts, part);
        const Index blocks = divide_up(panels, schedule_.blocking.nc / nr_);
        for (Index block = 0; block < blocks; ++block) {
            const Span columns = even_share(panels, blocks, block);
            const auto strip_at = [&](Index tile) {
                return std::clamp<Index>((tile - columns.start * strips) / columns.length, 0,
                                         strips);
            };
            const Index first = strip_at(share.start);
            tiles.multiply({first, strip_at(share.end()) - first}, columns);
        }
    }

    const Schedule& schedule_;
    const Whole<Number>& whole_;
    const Box box_;
    const Index mr_, nr_;
    const int siblings_;
    const Index k_, kc_;             // of a smallest product
    const Index line_bytes_, room_;  // of a packed line, and how many of them a round may read
    const Index rows_, columns_;     // of a round
    const Index a_bytes_, b_bytes_;
    const Scratch shelves_;
};

}  // namespace

template <class Number>
void multiply_strassen(const Schedule& schedule, const Source& a, const Source& b,
                       const Product& product, Factors<Number> factors) {
    const Grid& grid = schedule.grid;
    const int levels = schedule.fast.levels;
    if (product.update.keep && product.update.beta)
        scale_result(schedule, schedule.threads(), product);
    const Index m = divide_up(product.m, 1 << levels), n = divide_up(product.n, 1 << levels);
    const Product smallest = {m, n, product.k, {}, {}, {}, {}};
    const Whole<Number> whole = {a, b, product, factors};
    run_teams(grid.teams, grid.team_size, grid.boxes.rows * grid.boxes.columns, [&](Index index) {
        const Box box =
            box_of(smallest, schedule.tiling, grid.boxes.rows, grid.boxes.columns, index);
        if (!box.is_empty()) Strassen<Number>(schedule, whole, box).multiply();
    });
}

template void multiply_strassen(const Schedule&, const Source&, const Source&, const Product&,
                                Factors<float>);
template void multiply_strassen(const Schedule&, const Source&, const Source&, const Product&,
                                Factors<double>);

void multiply_exactly(const Schedule& schedule, const Product& product) {
    const auto multiply = [&](auto alpha) {
        if (product.update.alpha) std::memcpy(&alpha, product.update.alpha, sizeof alpha);
        with_writable_result(schedule, product, [&](const Product& writable) {
            multiply_strassen<decltype(alpha)>(schedule, Source::a_of(schedule, product),
                                               Source::b_of(schedule, product), writable,
                                               {1, 1, alpha});
        });
    };
    schedule.tiling.kernels->size == 4 ? multiply(uint32_t{1}) : multiply(uint64_t{1});
}

}  // namespace tuned
