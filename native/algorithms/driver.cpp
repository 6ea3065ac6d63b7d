#include "algorithms/driver.h"

#include <optional>

#include "algorithms/algorithms.h"
#include "algorithms/gathering.h"
#include "algorithms/symmetric.h"
#include "algorithms/warming.h"

namespace tuned {
namespace {

void run_algorithm(const Schedule& schedule, const Product& product) {
    if (schedule.algorithm < TUNED_ALGORITHM_PACKED) return multiply_classic(schedule, product);
    if (schedule.conversions.casting.kernel) return multiply_casting(schedule, product);
    if (schedule.blocking.is_one_block) return multiply_small(schedule, product);
    multiply_blocked(schedule, product);
}

// Runs on a team's leader.
void multiply_box(const Schedule& schedule, const Product& box) {
    const int threads = schedule.grid.team_size;
    if (schedule.may_be_cold()) warm_up(schedule, box);
    if (stages_in_parts(schedule, box)) return multiply_blocked(schedule, box);
    through_sums(schedule, threads, box, [&](const Product& staged, const Box&) {
        in_slabs(schedule, threads, 1, staged, [&](Index, const auto& slab_at) {
            until_saturated(schedule, threads, slab_at(0),
                            [&](const Product& slab) { run_algorithm(schedule, slab); });
        });
    });
}

// One of the boxes that the result of each matrix is cut into.
void multiply_box_of(const Schedule& schedule, const Product& product, Index index) {
    const Ways& boxes = schedule.grid.boxes;
    const bool in_strips = schedule.mirror == Mirror::in_strips;
    if (boxes.rows * boxes.columns == 1 && !in_strips) return multiply_box(schedule, product);
    // A triangle's longest strips are narrow, so whole tiles would be too coarse a measure.
    Tiling units = schedule.tiling;
    if (product.is_triangular() && !units.dots) units.nr = units.kernels->lanes;
    const Box box = box_of(product, units, boxes.rows, boxes.columns, index);
    if (box.is_empty()) return;
    if (!in_strips) return multiply_box(schedule, product.block(box.rows, box.columns));
    // A copy of A would have to be made again for each strip.
    const Index bytes = schedule.copies_a() ? unbounded : schedule.memory.staged;
    for_each_strip(schedule, box.columns, bytes, [&](Span columns) {
        multiply_box(schedule, upper_strip(product, columns));
        mirror_strip(schedule, product.c, columns);
    });
}

void share_depth(const Schedule& schedule, const Product& product) {
    const Grid& grid = schedule.grid;
    const Index boxes = grid.boxes.rows * grid.boxes.columns;
    const auto multiply_slabs = [&](Index count, const auto& slab_at) {
        run_teams(grid.teams, grid.team_size, count * boxes, [&](Index index) {
            multiply_box_of(schedule, slab_at(index / boxes), index % boxes);
        });
    };
    through_sums(schedule, schedule.threads(), product, [&](const Product& staged, const Box&) {
        in_slabs(schedule, schedule.threads(), grid.boxes.depth, staged, multiply_slabs);
    });
}

void multiply_stack(const Schedule& schedule, const Stack& stack, const Product& product) {
    const Grid& grid = schedule.grid;
    if (grid.boxes.depth > 1)
        return stack.for_each_product(product,
                                      [&](const Product& one) { share_depth(schedule, one); });
    const Index boxes = grid.boxes.rows * grid.boxes.columns;
    const auto multiply = [&](Index index) {
        const Span items = even_share(stack.size, grid.boxes.stack, index / boxes);
        if (schedule.gathered) return multiply_gathered(schedule, stack, items, product);
        stack.for_each_run(product, items, schedule.run, [&](const Product& run) {
            multiply_box_of(schedule, run, index % boxes);
            if (stack.size > 1) checkpoint(run.count * (run.m * run.n * run.k + 256));
        });
    };
    if (grid.boxes.stack * boxes == 1) return multiply(0);
    run_teams(grid.teams, grid.team_size, grid.boxes.stack * boxes, multiply);
}

// What the result held need not be symmetric, so each strip is computed apart and then added.
void multiply_and_add_mirrored(const Schedule& schedule, const Product& product) {
    const Index size = schedule.route->size;
    for_each_strip(schedule, {0, product.n}, schedule.memory.partial, [&](Span columns) {
        Product strip = upper_strip(product, columns);
        const Scratch sums(strip.m * strip.n * size);
        strip.c = {sums.data(), strip.n * size, size};
        strip.update.keep = false;
        strip.followed = false;
        multiply_stack(schedule, Stack(), strip);
        add_mirrored(schedule, product, columns, strip.c);
    });
}

// A small operand that the whole stack shares is made readable once, and not for each run.
void straighten_shared(const Schedule& schedule, Matrix& x, Index rows, Index columns,
                       std::optional<Scratch>& buffer) {
    const Index size = schedule.route->size;
    const Matrix copy = {buffer.emplace(rows * columns * size).data(), columns * size, size};
    schedule.route->copy(rows, columns, x, copy);
    x = copy;
}

}  // namespace

void multiply_in_teams(const Schedule& schedule, const Stack& stack, Product product) {
    std::optional<Scratch> a_copy, b_copy;
    if (schedule.run > 1 && !schedule.gathered) {
        const bool dots = schedule.tiling.dots;
        const Index m = product.m, n = product.n, k = product.k;
        const Layouts layouts = layouts_of(product, schedule.route->kernels->size);
        if (!schedule.a().converts && !layouts.reads_a(dots) && stack.shares(&tuned_axis::a_stride))
            straighten_shared(schedule, product.a, m, k, a_copy);
        if (!schedule.b().converts && !layouts.reads_b(dots) &&
            stack.shares(&tuned_axis::b_stride)) {
            Matrix b = dots ? product.b.transposed() : product.b;
            straighten_shared(schedule, b, dots ? n : k, dots ? k : n, b_copy);
            product.b = dots ? b.transposed() : b;
        }
    }
    if (schedule.mirror == Mirror::never) return multiply_stack(schedule, stack, product);
    if (schedule.mirror == Mirror::added) {
        return stack.for_each_product(
            product, [&](const Product& one) { multiply_and_add_mirrored(schedule, one); });
    }
    Product triangle = product;
    triangle.diagonal = 0;
    multiply_stack(schedule, stack, triangle);
    if (schedule.mirror == Mirror::in_strips) return;
    share_stack(schedule, stack, product, 1,
                [&](const Product& one) { mirror_triangle(schedule, one); });
}

}  // namespace tuned
