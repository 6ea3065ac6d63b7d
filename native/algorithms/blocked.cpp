// The three cache-blocking loops of `packed` and `direct`, which differ in what they pack and in
// how they prefetch. A tile's rows of A stay in L1 while a block of B passes by from L2.
#include <optional>

#include "algorithms/lookahead.h"
#include "algorithms/method.h"
#include "runtime/host.h"
#include "runtime/pool.h"
#include "runtime/scratch.h"

namespace tuned {
namespace {

// One operand, as lines (rows of A, or columns of B) by steps of k. Keeps its last packed block.
class Operand {
   public:
    Operand(const Method& method, const Matrix& lines, Index tile_lines, bool packs,
            Index block_lines, Index block_depth)
        : kernels_(*method.kernels),
          dots_(method.dots),
          whole_panels_(method.panel),
          lines_(lines),
          tile_lines_(tile_lines),
          packs_(packs),
          buffer_(packs
                      ? (block_lines + tile_lines) * padded(block_depth) + 2 * shallow * cache_line
                      : 0) {}

    bool holds(Span lines, Span depth) const {
        return lines.start == held_line_ && depth.start == held_step_;
    }

    Panels take(Span lines, Span depth) {
        const Matrix from = lines_.at(lines.start, depth.start);
        const bool held = holds(lines, depth);
        held_line_ = lines.start;
        held_step_ = depth.start;
        if (!packs_) return in_place(from, tile_lines_);
        const Index size = kernels_.size;
        if (dots_) {
            const Matrix to = {buffer_.data(), padded(depth.length), size};
            if (!held) kernels_.copy(lines.length, depth.length, from, to);
            return in_place(to, tile_lines_);
        }
        if (depth.length <= shallow && !whole_panels_) {
            // Panels of so few steps would each cost a call, and gain nothing.
            const Matrix to = {buffer_.data(), size, padded(lines.length)};
            if (!held)
                kernels_.copy(depth.length, lines.length, from.transposed(), to.transposed());
            return in_place(to, tile_lines_);
        }
        const Index step = tile_lines_ * size;
        const Panels panels = {buffer_.data(), size, step, depth.length * step, 0};
        if (!held) pack(from, lines.length, depth.length, panels);
        return panels;
    }

   private:
    static constexpr Index shallow = 16;

    Index padded(Index length) const { return padded_stride(length * kernels_.size); }

    void pack(const Matrix& from, Index lines, Index depth, const Panels& panels) const {
        // Where a step's elements are adjacent, read a few long streams rather than many short
        // ones.
        constexpr Index streams = 16;
        const Index stretch = from.row == kernels_.size && lines > tile_lines_ ? streams : depth;
        for (Index p = 0; p < depth; p += stretch) {
            Matrix to = {buffer_.data() + p * panels.step, panels.step, panels.line};
            for (Index line = 0; line < lines; line += tile_lines_, to.data += panels.panel) {
                kernels_.copy(std::min(stretch, depth - p), std::min(tile_lines_, lines - line),
                              from.at(line, p).transposed(), to);
            }
        }
    }

    const Kernels& kernels_;
    const bool dots_, whole_panels_;
    const Matrix lines_;
    const Index tile_lines_;
    const bool packs_;
    const Scratch buffer_;
    Index held_line_ = -1, held_step_ = -1;
};

// Visits the blocks in the order that packs least: k is always the middle loop.
class BlockOrder {
   public:
    BlockOrder(const Product& product, Index mc, Index nc, Index kc, bool rows_outermost)
        : product_(product), mc_(mc), nc_(nc), kc_(kc), rows_outermost_(rows_outermost) {}

    Span rows() const { return block_at(i_, mc_, product_.m); }
    Span columns() const { return block_at(j_, nc_, product_.n); }
    Span depth() const { return block_at(p_, kc_, product_.k); }
    Product block() const { return product_.part(rows(), columns(), depth()); }

    // Returns false after the last block that is wanted.
    bool advance() {
        do {
            const bool more = rows_outermost_ ? next_columns() || next_depth() || next_rows()
                                              : next_rows() || next_depth() || next_columns();
            if (!more) return false;
        } while (!block().is_wanted());
        return true;
    }

   private:
    static bool step(Index& start, Index size, Index total) {
        start = start + size < total ? start + size : 0;
        return start > 0;
    }
    bool next_rows() { return step(i_, mc_, product_.m); }
    bool next_columns() { return step(j_, nc_, product_.n); }
    bool next_depth() { return step(p_, kc_, product_.k); }

    const Product& product_;
    const Index mc_, nc_, kc_;
    const bool rows_outermost_;
    Index i_ = 0, j_ = 0, p_ = 0;
};

// Multiplies the last few columns by dot products, while each block of A is still in cache.
class DotEdge {
   public:
    DotEdge(const Method& method, const Product& product, Index columns, Index kc)
        : method_(as_dots(method, columns)),
          product_(product.part({0, product.m}, {product.n - columns, columns})),
          b_(method_, product_.b.transposed(), columns, true, columns, kc) {}

    void multiply(Span rows, Span depth) {
        const Product block = product_.part(rows, {0, product_.n}, depth);
        multiply_tiles(method_, block, in_place(block.a, method_.mr), b_.take({0, block.n}, depth),
                       nullptr);
    }

   private:
    static Method as_dots(Method method, Index columns) {
        method.dots = true;
        method.mr = most_dot_rows - 1;
        method.nr = columns;
        method.chain *= method.kernels->lanes / 2;
        return method;
    }

    const Method method_;
    const Product product_;
    Operand b_;
};

// Asks for what the coming block needs and the cache does not hold. After the last block, that is
// the first of the stack's next matrix.
void ask_for_next(NextBlock& next, Index size, const Product& coming, bool wraps, bool a_is_held,
                  bool b_is_held, bool c_is_held) {
    const auto ask = [&](const Matrix& x, Index rows, Index columns, bool is_held) {
        // A bigger region would push out what is in use before its own turn came.
        if (rows * columns * size > host.l2_bytes / 2) return;
        if (wraps)
            next.add_following(x, 1, rows, columns, size);
        else if (!is_held)
            next.add(x, rows, columns, size);
    };
    const bool a_is_in_b = coming.a.data == coming.b.data && coming.m <= coming.n;
    if (!a_is_in_b) ask(coming.a, coming.m, coming.k, a_is_held);
    ask(coming.b, coming.k, coming.n, b_is_held);
    ask(coming.c, coming.m, coming.n, c_is_held);
}

void multiply_strip(const Method& method, Product product) {
    const Index size = method.kernels->size;
    const Index kc = even_block(product.k, method.kc, method.depth_unit);
    const bool pack_a = method.pack_a || must_pack_a(method, product);
    const bool pack_b = method.pack_b || must_pack_b(method, product);
    const Index left_over = method.dots_at_edge && product.a.column == size
                                ? edge_columns(*method.kernels, product.n)
                                : 0;
    std::optional<DotEdge> edge;
    if (left_over) edge.emplace(method, product, left_over, kc);
    product.n -= left_over;

    const Index mc = even_block(product.m, method.mc, method.mr);
    const Index nc = even_block(product.n, method.nc, method.nr);
    Operand a(method, product.a, method.mr, pack_a, mc, kc);
    Operand b(method, product.b.transposed(), method.nr, pack_b, nc, kc);
    // The C of a product that goes across B is updated too often to leave the cache.
    const bool c_stays = method.across && product.k > kc;
    BlockOrder order(product, mc, nc, kc, method.across || (pack_a && product.n > nc));
    for (bool more = true; more;) {
        const Span rows = order.rows(), columns = order.columns(), depth = order.depth();
        const Product block = order.block();
        const Panels a_panels = a.take(rows, depth), b_panels = b.take(columns, depth);
        more = order.advance();

        NextBlock next;
        if (method.burst > 0 && (more || product.followed)) {
            const Product coming = order.block();
            ask_for_next(next, size, coming, !more, a.holds(order.rows(), order.depth()),
                         b.holds(order.columns(), order.depth()),
                         c_stays || coming.c.data == block.c.data);
        }
        multiply_tiles(method, block, a_panels, b_panels, next.spread_over(method, block));
        if (edge && columns.start + columns.length == product.n) edge->multiply(rows, depth);
        checkpoint(block.m * block.n * block.k);
    }
}

}  // namespace

void multiply_blocked(const Method& method, const Product& product) {
    if (product.n <= method.strip) return multiply_strip(method, product);
    const Index strip = even_block(product.n, method.strip, method.nr);
    for (Index j = 0; j < product.n; j += strip) {
        const Product part = product.part({0, product.m}, block_at(j, strip, product.n));
        if (part.is_wanted()) multiply_strip(method, part);
    }
}

}  // namespace tuned
