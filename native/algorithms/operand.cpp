#include "algorithms/operand.h"

#include "algorithms/convert.h"
#include "runtime/interrupt.h"
#include "runtime/scratch.h"

namespace tuned {

StridedOperand::StridedOperand(const Schedule& schedule, const Conversion& conversion,
                               const Matrix& x, Index lines, Index depth, Index tile_lines,
                               bool packs, bool has_dot_edge)
    : Operand(tile_lines, packs || conversion.converts || has_dot_edge),
      conversion_(conversion),
      kernels_(*conversion.route->kernels),
      x_(x),
      streams_(schedule.memory.streams),
      has_dot_edge_(has_dot_edge),
      lies_along_depth_(lies_along_depth(x, lines, depth)) {
    // Panels of very few steps would each cost a call, and gain nothing.
    const bool is_shallow = depth <= streams_ * kernels_.group && !has_dot_edge;
    // A single line lies either way, but a tile reads the columns of B side by side.
    const bool stays_along_depth = !packs && lies_along_depth_ && lines > 1;
    layout_ = has_dot_edge && !packs                      ? Layout::edge_alone
              : schedule.tiling.dots || stays_along_depth ? Layout::along_depth
              : !packs || is_shallow                      ? Layout::along_lines
                                                          : Layout::panels;
    // The parts of a complex number stay side by side in a panel, so they are copied as one.
    const bool is_only_woven = conversion.is_woven && !conversion.is_cast;
    converts_ = conversion.converts && !(is_only_woven && layout_ != Layout::along_depth);
}

StridedOperand StridedOperand::a_of(const Schedule& schedule, const Product& product) {
    return {schedule,
            schedule.a(),
            product.a,
            product.m,
            product.k,
            schedule.tiling.mr,
            schedule.blocking.pack_a,
            false};
}

StridedOperand StridedOperand::b_of(const Schedule& schedule, const Product& product) {
    return {schedule,  schedule.b(),       product.b.transposed(),   product.n,
            product.k, schedule.tiling.nr, schedule.blocking.pack_b, schedule.tiling.has_dot_edge};
}

// Short lines stay dense, so that several can be converted in one go.
Index StridedOperand::stride_for(Index elements) const {
    const Index bytes = elements * kernels_.size;
    return bytes < 8 * cache_line && converts_ ? bytes : padded_stride(bytes);
}

Index StridedOperand::bytes(Index lines, Index depth) const {
    const Index steps = divide_up(depth, kernels_.group);
    if (layout_ == Layout::along_depth) return lines * stride_for(steps);
    if (layout_ == Layout::along_lines) return steps * stride_for(lines);
    const Index edge =
        has_dot_edge_ ? kernels_.lanes / 2 * padded_stride(steps * kernels_.size) : 0;
    if (layout_ == Layout::edge_alone) return edge;
    return round_up(lines, tile_lines) * steps * kernels_.size + edge;
}

Panels StridedOperand::lay_out(char* buffer, Index lines, Index depth) const {
    const Index size = kernels_.size, steps = divide_up(depth, kernels_.group);
    if (layout_ == Layout::along_depth)
        return in_place({buffer, stride_for(steps), size}, tile_lines);
    if (layout_ == Layout::along_lines)
        return in_place({buffer, size, stride_for(lines)}, tile_lines);
    if (layout_ == Layout::edge_alone) return {buffer, 0, 0, 0, 0};
    return {buffer, size, tile_lines * size, steps * tile_lines * size, 0};
}

Panels StridedOperand::where_it_lies(Index line, Index entry) const {
    return in_place(x_.at(line, entry), tile_lines);
}

// `from` has the kernels' type, but may be woven.
void StridedOperand::arrange(const Matrix& from, Index lines, Index steps, const Panels& to) const {
    Matrix panel = {to.data, to.line, to.step};
    if (layout_ == Layout::along_depth) return kernels_.copy(lines, steps, from, panel);
    const Index width = layout_ == Layout::panels ? tile_lines : lines;
    const bool is_woven = conversion_.is_woven && !converts_;
    const Index cut = layout_ == Layout::panels && from.row == to.line ? lines / width : 0;
    if (cut > 0) {
        conversion_.route->cut_into_panels(steps, to.step, cut, from.transposed(),
                                           {to.data, to.step, to.line, to.panel});
        panel.data += cut * to.panel;
    }
    for (Index line = cut * width; line < lines; line += width, panel.data += to.panel) {
        const Index some = std::min(width, lines - line);
        if (is_woven) {
            conversion_.copy_complex()(steps, some / 2, joined_rows(from.at(line, 0)).transposed(),
                                       joined_rows(panel).transposed());
        } else {
            kernels_.copy(steps, some, from.at(line, 0).transposed(), panel.transposed());
        }
    }
}

void StridedOperand::pack(Span span, Span depth, const Panels& to) const {
    const Matrix from = x_.at(span.start, depth.start);
    const Index size = kernels_.size, group = kernels_.group;
    const Index edge = has_dot_edge_ ? span.length % kernels_.lanes : 0, lines = span.length - edge;
    const Index steps = divide_up(depth.length, group);
    if (edge) {
        kernels_.copy(edge, steps, from.at(lines, 0),
                      dot_edge_in(to, divide_up(lines, tile_lines), steps, size));
    }
    if (lines == 0 || layout_ == Layout::edge_alone) return;
    if (converts_) {
        checkpoint(lines * depth.length * kernels_.lanes);
        const Layout as_it_lies = lies_along_depth_ ? Layout::along_depth : Layout::along_lines;
        if (layout_ == as_it_lies && converts_along_depth(*conversion_.route, from, lines,
                                                          depth.length) == lies_along_depth_)
            return convert_into(conversion_, from, 1, lines, depth.length,
                                {to.data, to.line, to.step});
    } else if (layout_ != Layout::panels) {
        return arrange(from, lines, steps, to);
    }

    // Reads a few long streams at a time rather than many short ones.
    const bool by_steps = !lies_along_depth_ && lines > std::max(tile_lines, streams_);
    const Index some_steps = by_steps ? std::min(steps, streams_) : steps;
    const Index some_lines = by_steps || !converts_
                                 ? lines
                                 : round_up(divide_up(streams_ * cache_line, steps), tile_lines);
    const Scratch converted(converts_ ? some_lines * some_steps * size : 0);
    for (Index p = 0; p < steps; p += some_steps) {
        for (Index line = 0; line < lines; line += some_lines) {
            const Index width = std::min(some_lines, lines - line);
            const Index entries = std::min(some_steps * group, depth.length - p * group);
            Matrix some = from.at(line, p * group);
            if (converts_) some = convert(conversion_, some, 1, width, entries, converted.data());
            arrange(some, width, divide_up(entries, group), to.after(line / tile_lines, p));
        }
    }
}

}  // namespace tuned
