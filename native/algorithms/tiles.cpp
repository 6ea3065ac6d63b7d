#include "algorithms/tiles.h"

#include "algorithms/tiler.h"
#include "runtime/scratch.h"

namespace tuned {
namespace {

void multiply_with_dot_edge(const Tiling& tiling, const Product& block, const Panels& a,
                            const Panels& b, Lookahead* lookahead) {
    const Kernels& kernels = *tiling.kernels;
    const Index edge = block.n % kernels.lanes, body = block.n - edge;
    const Panels rest = b.panel > 0 ? b : in_place(block.b.transposed(), tiling.nr);
    if (body > 0) Tiler(tiling, block.block({0, block.m}, {0, body}), a, rest, lookahead).cover();
    if (edge == 0) return;
    Tiling dots = tiling;
    dots.dots = true;
    dots.mr = dot_edge_rows;
    dots.nr = edge;
    dots.sets = dot_sets(dots.mr * edge * kernels.components);
    dots.chain *= kernels.lanes / 2;
    dots.interleaves = false;
    const Matrix columns = dot_edge_in(b, divide_up(body, tiling.nr), block.k, kernels.size);
    Tiler(dots, block.block({0, block.m}, {body, edge}), in_place(block.a, dots.mr),
          in_place(columns, edge), lookahead)
        .cover();
}

// Fetches what the kernels had too few steps for.
void finish(Lookahead& lookahead) {
    while (lookahead.run.steps > 0) lookahead.fetch_step<Cache>();
}

// How many rows each stream takes before all move on, if each has `rows` in all. Only streams that
// fall in the same sets of L1 need to lie near each other.
Index band_of(const Tiling& tiling, Index rows, Index stride) {
    if (stride == 0 || rows * stride % (page_bytes / 4) != 0) return rows;
    return even_block(rows, std::max<Index>(tiling.stream_gap / std::abs(stride), 1));
}

// More rows than a kernel has go over the same streams again, while those are still in a cache.
void add_chain(const Kernels& kernels, const StreamRun& first, Index rows, Index height) {
    kernels.streams[height - 1](first);
    for (Index row = height; row < rows; row += height) {
        StreamRun run = first;
        run.a.data += row * run.a.row;
        run.sums += row * run.sums_row;
        if (run.earlier) run.earlier += row * run.earlier_row;
        kernels.streams[std::min(rows - row, height) - 1](run);
    }
}

// A band of chains shares a stretch of k, and each takes every so-manyth step of it. The sums
// between chains are updated so often that they need rows which start on a line, and share no sets
// of the cache.
void multiply_interleaved(const Tiling& tiling, const Product& block, const Matrix& a,
                          const Matrix& b, const Matrix& c) {
    const Kernels& kernels = *tiling.kernels;
    Index chains = divide_up(block.k, tiling.chain);
    Index band = band_of(tiling, chains, b.row);
    // Streams that are whole pages apart share the sets of the caches and the banks of memory.
    if (band > 2 * streamed_depth && band * b.row % page_bytes == 0 && b.row % page_bytes != 0)
        chains = std::max(chains, ++band);
    const Index low = block.k / chains, long_chains = block.k % chains;
    const bool updates = block.update.alpha || block.update.keep;
    const Index line = block.n * kernels.size, stride = padded_stride(line + streamed_margin);
    const Scratch sums(chains > 1 || updates ? block.m * stride : 0);
    const Index height = even_block(block.m, most_streamed_rows_of(kernels));

    StreamRun run = {};
    run.sums = sums.data();
    run.earlier_row = run.sums_row = stride;
    run.columns = block.n;
    if (const Index lead = tiling.stream_ahead) {
        run.ahead = lead / line * b.row + lead % line;
        run.turn = line - lead % line;
        run.beyond = run.ahead + (chains > 1 ? b.row - line : 0);
    }
    for (Index chain = 0, taken = 0, band_end = 0; chain < chains; ++chain, taken += run.depth) {
        if (chain == band_end) {
            const Index apart = std::min(band, chains - chain);
            band_end += apart;
            run.a = {a.at(0, taken).data, a.row, apart * a.column};
            run.b = b.at(taken, 0).data;
            run.b_step = apart * b.row;
        }
        run.depth = low + (chain < long_chains);
        run.is_last = chain + 1 == chains;
        if (run.is_last && !updates) {
            run.sums = c.data;
            run.sums_row = c.row;
            run.sums_ahead = tiling.stream_ahead;
        }
        add_chain(kernels, run, block.m, height);
        run.earlier = sums.data();
        run.a.data += a.column;
        run.b += b.row;
    }
    for (Index i = 0; updates && i < block.m; ++i) {
        char* const row = c.at(i, 0).data;
        kernels.combine(block.n, sums.data() + i * stride, row, row, block.update);
    }
}

// Each tile takes its rows from far apart, and the next tile continues them.
void multiply_spread(const Tiling& tiling, const Product& block, const Panels& a, Panels b) {
    const Index mr = tiling.mr, tiles = block.m / mr, rest = block.m % mr;
    const Index band = band_of(tiling, tiles, a.line);
    b.next = 0;
    for (Index first = 0; first < tiles; first += band) {
        Product stack = block.block({first * mr, mr}, {0, block.n});
        stack.count = std::min(band, tiles - first);
        stack.c = {stack.c.data, stack.count * block.c.row, block.c.column, block.c.row};
        const Panels rows = {a.after(first).data, stack.count * a.line, a.step, 0, a.line};
        Tiler(tiling, stack, rows, b, nullptr).cover_in_order();
    }
    if (rest > 0)
        Tiler(tiling, block.block({block.m - rest, rest}, {0, block.n}), a.after(tiles), b, nullptr)
            .cover();
}

}  // namespace

void multiply_tiles(const Tiling& tiling, const Product& block, const Panels& a, const Panels& b,
                    Lookahead* lookahead) {
    if (!tiling.interleaves) {
        if (tiling.has_dot_edge)
            multiply_with_dot_edge(tiling, block, a, b, lookahead);
        else if (tiling.spreads_rows && block.count == 1 && block.m > tiling.mr)
            multiply_spread(tiling, block, a, b);
        else
            Tiler(tiling, block, a, b, lookahead).cover();
        if (lookahead) finish(*lookahead);
        return;
    }
    for (Index item = 0; item < block.count; ++item) {
        multiply_interleaved(tiling, block, {a.data + item * a.next, a.line, a.step},
                             {b.data + item * b.next, b.step, b.line}, block.c.at(0, 0, item));
    }
}

}  // namespace tuned
