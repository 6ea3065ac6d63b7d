#include "dispatch/cost.h"

#include "algorithms/tiles.h"
#include "dispatch/summation.h"

namespace tuned {
namespace {

int lane_bits(const Kernels& kernels) { return __builtin_ctzll(kernels.lanes); }

Index vectors_in(const Kernels& kernels, Index elements) {
    return ((elements - 1) >> lane_bits(kernels)) + 1;
}

constexpr Index most_woven_lines = 4;  // so few are transposed by shuffles of their own

enum class Source { rows, columns, scattered };

Source source_of(bool rows, bool columns) {
    return rows ? Source::rows : columns ? Source::columns : Source::scattered;
}

// Into contiguous rows.
double time_to_copy(const Machine& machine, const Kernels& kernels, Index rows, Index columns,
                    Source source) {
    const double vectors = vectors_in(kernels, columns);
    if (source == Source::rows) return machine.copy_start + rows * vectors * machine.pack;
    const double one_by_one = double(rows) * columns * machine.scattered;
    // A square is transposed whole, but for one with so few rows that most shuffles drop out.
    const double square =
        kernels.lanes * (rows <= most_woven_lines ? 2 : 4 + lane_bits(kernels)) * machine.transpose;
    const double in_squares =
        vectors * std::max(vectors_in(kernels, rows) * square, rows * machine.pack);
    const double words = divide_up(kernels.size, sizeof(double));  // a complex128 moves as two
    return machine.copy_start +
           words * (source == Source::columns ? std::min(one_by_one, in_squares) : one_by_one);
}

// Its many short streams come slowly from beyond L2, and nothing is prefetched meanwhile.
double slowness_of_transposing(const Machine& machine, const Shape& shape, Index rows,
                               Index columns) {
    const bool is_far = double(rows) * columns * shape.kernels().size > machine.host.l2_bytes;
    return is_far && std::min(rows, columns) > most_woven_lines ? machine.far_transpose : 1;
}

// Of an operand that is lines by steps.
double time_to_pack(const Machine& machine, const Shape& shape, const Conversion& conversion,
                    bool packs, bool dots, Index lines, Index tile_lines, bool along_depth,
                    bool across) {
    const Kernels& kernels = shape.kernels();
    const double converting =
        conversion.converts ? double(lines) * shape.k * kernels.group * machine.convert : 0;
    if (!packs) return converting;
    // The matrices of a run are copied side by side, as one.
    const Index run = std::clamp<Index>(Index(machine.l1_room() / shape.bytes()), 1, shape.count);
    const Source source = dots ? source_of(along_depth, across) : source_of(across, along_depth);
    // Under few rows, B passes in thin blocks, which are as slow to copy as to transpose.
    const bool is_slow = source != Source::rows || (!dots && shape.m <= machine.few_rows);
    const double slowness = is_slow ? slowness_of_transposing(machine, shape, lines, shape.k) : 1;
    // A dot kernel's blocks are also narrow, so each takes only part of the lines that it reads.
    if (dots)
        return converting + slowness * slowness *
                                time_to_copy(machine, kernels, lines, shape.k * run, source) / run;
    const Index width =
        run > 1 || shape.k <= machine.streams ? lines * run : std::min(lines, tile_lines);
    const double panel = time_to_copy(machine, kernels, shape.k, width, source);
    return converting + machine.copy_start / run +
           slowness * (panel - machine.copy_start) * lines / width;
}

bool is_b_read_again(const Machine& machine, const Shape& shape) {
    return shape.m * shape.kernels().components > most_tile_rows && !can_stream_b(machine, shape);
}

// What each vector of B adds to a step if it is read where it lies, by several rows of tiles.
double in_place_b(const Machine& machine, const Shape& shape) {
    const double bytes = double(shape.n) * shape.k * shape.kernels().size;
    const bool is_crowded = !shape.b->converts && machine.crowds(shape.b_stride);
    if (shape.m <= machine.few_rows && bytes > machine.host.l1_bytes) {
        // It passes in thin blocks, which may lie in L1 whole.
        const bool is_narrow = shape.b_stride * machine.least_depth <= machine.l1_room();
        if (is_narrow) return machine.held_straddling;
        const double pages = std::min(double(shape.b_stride) / page_bytes, 1.0);
        const bool has_many_pages =
            shape.k > 2 * machine.streams && is_b_read_again(machine, shape);
        return machine.streamed + is_crowded * machine.crowded +
               has_many_pages * pages * machine.paged;
    }
    const double crowded = is_crowded && shape.k > machine.ways ? machine.crowded : 0;
    // Each step of a transposed A takes a line of L1 as well.
    const double a_lines =
        shape.a_rows || can_stream_both(machine, shape) ? 0 : double(shape.k) * cache_line;
    if (shape.k <= machine.streams || bytes + a_lines <= machine.host.l1_bytes) return crowded;
    return std::max(crowded, bytes > machine.l2_room() ? machine.spread : machine.straddling);
}

// Each step of a transposed A takes cache lines of its own, and of a big A a page.
bool is_a_spread(const Machine& machine, const Shape& shape) {
    return !shape.a_rows && shape.k > machine.streams && shape.a_stride >= machine.set_stride;
}

double in_place_a(const Machine& machine, const Shape& shape) {
    if (shape.a_rows) return is_a_reread(machine, shape) * machine.reread;
    if (can_stream_both(machine, shape)) {
        // The few steps of a thin block stay in L1, unless each has a page or a set to itself.
        const bool stays = shape.bytes() > machine.near_bytes() && shape.a_stride <= page_bytes &&
                           !machine.crowds(shape.a_stride);
        return !stays && is_a_spread(machine, shape) ? machine.strided : 0;
    }
    // However near they lie, the lines of a deep block's steps outgrow L1. Each may take two.
    const bool is_deep = shape.m > machine.few_rows && 2 * shape.k * cache_line > machine.l1_room();
    return is_deep || is_a_spread(machine, shape) ? machine.strided : 0;
}

double time_to_step(const Machine& machine, const Shape& shape, const Tiling& tiling, Pack pack,
                    double rows, double vectors) {
    const Kernels& kernels = shape.kernels();
    const double loads = rows * kernels.components + vectors;
    // The steps of neighbouring tiles overlap if they are few.
    const double waiting = shape.k > 2 * machine.streams ? machine.latency / tiling.sets : 0;
    double step = std::max({rows * vectors * time_to_multiply(machine, kernels),
                            loads * machine.load, waiting}) +
                  loads * machine.load_drag;
    const bool reads_a = !(pack & pack_a), reads_columns = reads_a && !shape.a_rows,
               reads_b = !(pack & pack_b);
    if (reads_a) step += in_place_a(machine, shape);
    if (reads_b) step += vectors * in_place_b(machine, shape);
    // The columns of a dot edge share lines with the others, and so come from L2 in vain.
    if (reads_b && tiling.has_dot_edge && shape.b_stride * shape.k > machine.host.l1_bytes)
        step += machine.dot_load_far / 3;
    // Steps that all fall in one set never stay in L1.
    const auto thrashes = [&](const Conversion& x, Index stride) {
        return !x.converts && machine.crowds(stride, 4);
    };
    if (shape.k > machine.ways &&
        ((reads_columns && thrashes(*shape.a, shape.a_stride)) ||
         (reads_b && thrashes(*shape.b, shape.b_stride) && is_b_read_again(machine, shape))))
        return std::max(step, machine.strided_crowded);
    return step;
}

double time_by_rows(const Machine& machine, const Shape& shape, const Tiling& tiling, Pack pack) {
    const Kernels& kernels = shape.kernels();
    const double row_tiles = divide_up(shape.m, tiling.mr), rows = shape.m / row_tiles;
    const double updates = divide_up(shape.k, tiling.chain);
    const auto time_for_tile = [&](Index columns) {
        const double vectors = vectors_in(kernels, columns);
        const double edge = columns % kernels.lanes ? machine.masked_edge : 0;
        return shape.k * time_to_step(machine, shape, tiling, pack, rows, vectors) +
               updates * (machine.tile_start + rows * (vectors * machine.tile_write + edge));
    };
    const Index panels = shape.n / tiling.nr, rest = shape.n % tiling.nr;
    const bool a_is_far = is_a_spread(machine, shape) && shape.m > machine.few_rows &&
                          double(shape.m) * shape.k * kernels.size > machine.host.l2_bytes;
    return row_tiles *
           ((panels ? panels * time_for_tile(tiling.nr) : 0) + (rest ? time_for_tile(rest) : 0) +
            a_is_far * shape.k * machine.strided_far);
}

double time_by_dots(const Machine& machine, const Shape& shape, TileShape tile, Index chain,
                    Pack pack) {
    const Kernels& kernels = shape.kernels();
    const double row_tiles = divide_up(shape.m, tile.mr), panels = divide_up(shape.n, tile.nr);
    const double rows = shape.m / row_tiles, columns = shape.n / panels;
    const bool is_streamed = !machine.is_near(shape.bytes() * shape.count);
    // An A that stays while a cached B passes is cut along k.
    const double line = shape.k * kernels.size, held = shape.m < shape.n && !is_streamed
                                                           ? std::min(line, machine.long_stream)
                                                           : line;
    // Memory idles while the later tiles go over the same lines.
    const double passes = std::min(row_tiles, panels);
    const bool is_near =
        passes == 1 || (std::min(shape.m, shape.n) * held <= machine.host.l1_bytes &&
                        (passes <= 2 || !is_streamed));
    const double load = is_near       ? machine.dot_load_near
                        : is_streamed ? machine.dot_load_streamed
                                      : machine.dot_load_far;
    const double loads = rows + columns;
    // Only a wide product keeps the multiply-adds so busy that these two show.
    const bool is_wide = std::min(shape.m, shape.n) >= machine.few_rows;
    const double swaps = is_wide * (kernels.components - 1) * columns * machine.shuffle;
    const auto in_place = [&](Index stride) {
        return machine.dot_straddle + (is_wide && machine.crowds(stride, 4)) * machine.dot_crowded;
    };
    const double multiplying = rows * columns * time_to_multiply(machine, kernels) + swaps;
    const double step = std::max(multiplying + loads * machine.load_drag, loads * load) +
                        rows * !(pack & pack_a) * in_place(shape.a_stride) +
                        columns * !(pack & pack_b) * in_place(shape.b_stride);
    const double update =
        2 * machine.tile_start +
        rows * (columns * kernels.components + lane_bits(kernels)) * machine.dot_sum;
    return row_tiles * panels *
           (vectors_in(kernels, shape.k) * step + divide_up(shape.k, chain) * update);
}

double time_for_tiles(const Machine& machine, const Shape& shape, const Tiling& tiling, Pack pack) {
    if (tiling.dots)
        return time_by_dots(machine, shape, {tiling.mr, tiling.nr}, tiling.chain, pack);
    if (!tiling.has_dot_edge) return time_by_rows(machine, shape, tiling, pack);
    Shape body = shape, edge = shape;
    body.n -= edge.n = shape.n % shape.kernels().lanes;
    return time_by_rows(machine, body, tiling, pack) +
           time_by_dots(machine, edge, {dot_edge_rows, edge.n}, shape.k, pack_b);
}

double time_to_turn_result(const Machine& machine, const Shape& shape) {
    const Kernels& kernels = shape.kernels();
    // A few rows are woven cheaply. That is not counted on where B has to be turned as well.
    const bool is_woven = shape.c_columns && shape.b_rows && !shape.c->converts &&
                          shape.m <= most_woven_lines && shape.n >= kernels.lanes &&
                          kernels.components == 1;
    if (is_woven)
        return machine.copy_start +
               vectors_in(kernels, shape.n) * shape.m * shape.m * machine.transpose;
    return slowness_of_transposing(machine, shape, shape.m, shape.n) *
           time_to_copy(machine, kernels, shape.n, shape.m, source_of(false, shape.c_columns));
}

double time_to_mirror(const Machine& machine, const Shape& shape) {
    return shape.n * (machine.copy_start + shape.n * shape.c->size / machine.mirror_rate / 2);
}

}  // namespace

bool can_stream_b(const Machine& machine, const Shape& shape) {
    const Kernels& kernels = shape.kernels();
    const Index in_one_pass = most_streamed_rows_of(kernels);
    // The streams pause during a later pass, so they must be worth starting again.
    const bool may_pass_again =
        in_one_pass > 0 && kernels.rounds && shape.n * kernels.size >= machine.long_stream;
    return (shape.m <= in_one_pass || may_pass_again) &&
           shape.m * kernels.components <= machine.streamed_rows;
}

bool can_stream_both(const Machine& machine, const Shape& shape) {
    return !shape.a_rows && shape.b_rows && shape.k > shape.m + shape.n &&
           machine.is_near(shape.sums_bytes());
}

bool is_a_reread(const Machine& machine, const Shape& shape) {
    const double size = shape.kernels().size, depth = std::min<double>(shape.k, longest_chain);
    return machine.reread > 0 && shape.a_rows && shape.m > machine.few_rows &&
           size * shape.m * shape.k > machine.host.l2_bytes &&
           size * shape.n * depth > 2 * machine.l2_room();
}

double time_to_multiply(const Machine& machine, const Kernels& kernels) {
    const double by_multiplier[] = {machine.multiply_add, machine.multiply_int32,
                                    machine.multiply_int64, machine.multiply_groups};
    return by_multiplier[int(kernels.multiplier)] * kernels.components;
}

Computing time_to_compute(const Machine& machine, const Shape& shape, const Tiling& tiling,
                          Pack pack) {
    const Kernels& kernels = shape.kernels();
    const double entries = double(shape.m) * shape.n;
    double delivery = shape.c->converts ? entries * machine.convert : 0;
    if (!shape.c_rows) delivery += machine.delivery * time_to_turn_result(machine, shape);
    if (shape.is_triangular) delivery += time_to_mirror(machine, shape);
    // Tiles reach over a diagonal, and further unless their rows start where a vector does.
    const Index unit = tiling.dots ? tiling.nr : kernels.lanes;
    const double reach = tiling.mr + (tiling.mr % unit == 0 ? 0 : unit);
    const Index edge = tiling.has_dot_edge && !(pack & pack_b) ? shape.n % kernels.lanes : 0;
    const double edge_copy =
        edge ? time_to_copy(machine, kernels, edge, shape.k, Source::scattered) : 0;
    const double share = shape.is_triangular ? std::min(1.0, 0.5 + reach / 2 / shape.n) : 1;
    return {share * time_for_tiles(machine, shape, tiling, pack),
            time_to_pack(machine, shape, *shape.a, pack & pack_a, tiling.dots, shape.m, tiling.mr,
                         shape.a_rows, shape.a_columns),
            edge_copy + time_to_pack(machine, shape, *shape.b, pack & pack_b, tiling.dots, shape.n,
                                     tiling.nr, shape.b_columns, shape.b_rows),
            delivery};
}

Traffic traffic_of(const Machine& machine, const Shape& whole, const Blocking& blocking, Index m,
                   Index n, Index k) {
    const double entries = double(k) * whole.kernels().group;
    Traffic traffic = {};
    const auto add = [&](double rows, double columns, double size, bool by_rows, Index stride,
                         double passes) {
        const double bytes = rows * columns * size, line = (by_rows ? columns : rows) * size;
        if (bytes <= machine.l2_room()) passes = 1;
        traffic.footprint += bytes;
        traffic.bytes += passes * bytes;
        if (line + cache_line < stride) traffic.streams += passes * bytes / line;
    };
    const bool keeps_b = blocking.kept == Kept::b;
    add(m, entries, whole.a->size, whole.a_rows, whole.a_stride,
        blocking.kept == Kept::c ? 1 : divide_up(n, blocking.nc));
    add(entries, n, whole.b->size, whole.b_rows, whole.b_stride, 1);
    add(m, n, whole.c->size, whole.c_rows, whole.c_stride, keeps_b ? divide_up(k, blocking.kc) : 1);
    return traffic;
}

Level level_of(const Machine& machine, double footprint, double all_bytes, Index threads) {
    if (footprint <= machine.host.l2_bytes) return Level::l2;
    const Index caches = divide_up(threads, machine.cores_per_cache());
    return all_bytes <= caches * machine.l3_room() ? Level::l3 : Level::memory;
}

double time_to_finish(const Machine& machine, double computing, const Traffic& traffic, Level level,
                      bool looks_ahead) {
    const double rates[] = {machine.l2_rate, machine.l3_rate, machine.memory_rate};
    const double stalls[] = {machine.l2_stall, machine.l3_stall, machine.memory_stall};
    double moving = traffic.bytes / rates[int(level)];
    if (level == Level::memory)
        moving = std::max(moving,
                          traffic.bytes_on_bus / (machine.saturating_cores * machine.memory_rate));
    if (looks_ahead)
        return std::max(computing + traffic.bytes / cache_line * machine.prefetch_line, moving);
    if (level != Level::l2) moving += traffic.streams * machine.stream_start;
    return std::max(computing, moving) + stalls[int(level)] * std::min(computing, moving);
}

double time_to_hand_over(const Machine& machine, Index threads) {
    return threads > 1 ? machine.hand_over * (64 - __builtin_clzll(threads - 1)) : 0;
}

}  // namespace tuned
