// An operand of one of Strassen's products: a sum of blocks, which is added up as it is packed.
#pragma once
#include "algorithms/block_sum.h"
#include "algorithms/operand.h"
#include "runtime/scratch.h"

namespace tuned {

// Packs as the paired kernel reads: A as rows and B as panels, with whole tiles, an even number of
// steps, and one more step for the sums of their pairs.
template <class Number>
class SummedOperand final : public Operand {
    static constexpr Index size = sizeof(Number);

   public:
    // `sum` is lines by steps.
    SummedOperand(const Schedule& schedule, const BlockSum<Number>& sum, bool is_b)
        : Operand(is_b ? schedule.tiling.nr : schedule.tiling.mr, true),
          schedule_(schedule),
          kernels_(*schedule.tiling.kernels),
          sum_(sum),
          is_b_(is_b) {}

    Index bytes(Index lines, Index depth) const override {
        return round_up(lines, tile_lines) * line_bytes(depth);
    }

    Panels lay_out(char* buffer, Index, Index depth) const override {
        const Index line = line_bytes(depth);
        return {buffer, is_b_ ? size : line, is_b_ ? tile_lines * size : size, tile_lines * line,
                0};
    }

    // A few panels at a time, which stay in the cache until their pairs are summed.
    void pack(Span lines, Span depth, const Panels& to) const override {
        const Index whole = round_up(lines.length, tile_lines), steps = round_up(depth.length, 2);
        const Index width = even_block(whole, schedule_.blocking.nc, tile_lines);
        for (Index line = 0; line < whole; line += width) {
            const Index count = std::min(width, whole - line);
            const Panels panels = to.after(line / tile_lines);
            write(sum_.block({lines.start + line, std::min(count, lines.length - line)}, depth),
                  count, steps, panels);
            if (schedule_.fast.tile->paired_rows > 0) sum_pairs(count, steps, panels);
        }
    }

   private:
    static Index line_bytes(Index depth) { return padded_stride((round_up(depth, 2) + 1) * size); }

    // Sums the way that the terms lie, a strip at a time, and then rearranges the strip.
    void write(const BlockSum<Number>& sum, Index lines, Index steps, const Panels& to) const {
        const FastKernels& fast = *kernels_.fast;
        const Index ahead = schedule_.memory.stream_ahead, streams = schedule_.memory.streams;
        const bool along_depth = sum.count == 0 || sum.terms[0].x.column == size;
        if (along_depth && !is_b_)
            return sum.write_rows(fast, lines, steps, ahead, {to.data, to.line, size});
        const BlockSum<Number> rows = along_depth ? sum : sum.transposed();
        const Index count = along_depth ? lines : steps, length = along_depth ? steps : lines;
        const Index stride = padded_stride(length * size);
        const Scratch buffer(streams * stride);
        const Matrix strip = {buffer.data(), stride, size};
        for (Index first = 0; first < count; first += streams) {
            const Span some = block_at(first, streams, count);
            rows.block(some, {0, length}).write_rows(fast, some.length, length, ahead, strip);
            if (along_depth)
                arrange(strip, some, {0, length}, to);
            else
                arrange(strip.transposed(), {0, length}, some, to);
        }
    }

    void arrange(const Matrix& sums, Span lines, Span steps, const Panels& to) const {
        for (Index line = lines.start, width; line < lines.end(); line += width) {
            width =
                is_b_ ? std::min(tile_lines - line % tile_lines, lines.end() - line) : lines.length;
            char* first =
                to.after(line / tile_lines, steps.start).data + line % tile_lines * to.line;
            kernels_.copy(width, steps.length, sums.at(line - lines.start, 0),
                          {first, to.line, to.step});
        }
    }

    void sum_pairs(Index lines, Index steps, const Panels& panels) const {
        for (Index line = 0; !is_b_ && line < lines; ++line)
            kernels_.fast->sum_row_pairs(steps, panels.data + line * panels.line);
        for (Index panel = 0; is_b_ && panel * tile_lines < lines; ++panel)
            kernels_.fast->sum_column_pairs(steps, tile_lines, panels.after(panel).data);
    }

    const Schedule& schedule_;
    const Kernels& kernels_;
    const BlockSum<Number> sum_;
    const bool is_b_;
};

}  // namespace tuned
