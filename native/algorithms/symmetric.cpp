#include "algorithms/symmetric.h"

namespace tuned {
namespace {

constexpr Index square_side = 16;  // the most lanes that a transposition takes at once

void mirror_square(Copy copy, const Matrix& c, Index n) {
    if (n <= square_side) {
        for (Index i = 1; i < n; ++i) copy(1, i, c.at(0, i).transposed(), c.at(i, 0));
        return;
    }
    const Index half = round_up(n / 2, square_side);
    mirror_square(copy, c, half);
    copy(n - half, half, c.at(0, half).transposed(), c.at(half, 0));
    mirror_square(copy, c.at(half, half), n - half);
}

// Calls visit(columns) for strips of a triangle that are about as much work, on all threads.
template <class Visit>
void share_triangle(const Schedule& schedule, Product triangle, const Visit& visit) {
    const double bytes = double(triangle.m) * triangle.n * schedule.c().size;
    const Index parts = Index(std::clamp<double>(bytes / schedule.memory.pass, 1,
                                                 schedule.threads() * schedule.grid.spare));
    triangle.diagonal = 0;
    run_parts(schedule.threads(), parts, [&](Index part) {
        const Box strip = box_of(triangle, schedule.tiling, 1, parts, part);
        if (!strip.is_empty()) visit(strip.columns);
    });
}

}  // namespace

void mirror_strip(const Schedule& schedule, const Matrix& c, Span columns) {
    const Copy copy = schedule.c().copy();
    const Index j = columns.start;
    // Rows that are whole pages apart share a set of the cache, so only a few are written at a
    // time.
    const Index band = c.row % page_bytes == 0 ? square_side : columns.length;
    for (Index i = j; j > 0 && i < columns.end(); i += band)
        copy(std::min(band, columns.end() - i), j, c.at(0, i).transposed(), c.at(i, 0));
    mirror_square(copy, c.at(j, j), columns.length);
    checkpoint(columns.length * columns.end() * square_side);
}

void mirror_triangle(const Schedule& schedule, const Product& product) {
    share_triangle(schedule, product, [&](Span share) {
        for_each_strip(schedule, share, schedule.memory.staged,
                       [&](Span columns) { mirror_strip(schedule, product.c, columns); });
    });
}

void add_mirrored(const Schedule& schedule, const Product& product, Span columns,
                  const Matrix& sums) {
    const Index j = columns.start, width = columns.length, size = sums.column;
    Product square = product.block(columns, columns);
    square.c = sums.at(j, 0);
    mirror_triangle(schedule, square);
    add_sums(schedule, schedule.threads(), product.block({0, columns.end()}, columns), sums, 1);
    if (j == 0) return;
    share_pass(schedule, schedule.threads(), width, j, 3 * size, [&](Span rows, Span along) {
        const Scratch buffer(square_side * along.length * size);
        const Matrix turned = {buffer.data(), along.length * size, size};
        for (Index i = rows.start; i < rows.end(); i += square_side) {
            const Index height = std::min(square_side, rows.end() - i);
            schedule.route->copy(height, along.length, sums.at(along.start, i).transposed(),
                                 turned);
            add_sums(schedule, 1, product.block({j + i, height}, along), turned, 1);
        }
    });
}

}  // namespace tuned
