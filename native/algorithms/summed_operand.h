// The operands of Strassen's products: sums of blocks, which are added up as they are packed.
#pragma once
#include "algorithms/block_sum.h"
#include "algorithms/cut.h"
#include "algorithms/source.h"
#include "algorithms/tiles.h"
#include "runtime/interrupt.h"

namespace tuned {

// As the paired kernel reads: A as rows and B as panels, with whole tiles, whole turns, and one
// more step for the sums of their pairs.
inline Index packed_line_bytes(const Schedule& schedule, Index depth) {
    const Index steps = round_up(depth, schedule.fast.tile->turn()) + 1;
    return padded_stride(steps * schedule.tiling.kernels->size);
}

// One block of k of an operand; or of seven siblings' operands, which are sums of the same four
// quadrants. Packing those together reads a third as much.
template <class Number>
class SummedOperand {
    using Sum = BlockSum<Number>;
    static constexpr Index size = sizeof(Number);

   public:
    const Index tile_lines;
    const Index lines, steps;  // with their padding

    // Each sibling's panels are `next` bytes after the last's.
    SummedOperand(const Schedule& schedule, const Source& source, Role role, Index some_lines,
                  Index depth, char* buffer, Index next)
        : tile_lines(role == of_b ? schedule.tiling.nr : schedule.tiling.mr),
          lines(round_up(some_lines, tile_lines)),
          steps(round_up(depth, schedule.fast.tile->turn())),
          schedule_(schedule),
          kernels_(*schedule.tiling.kernels),
          source_(source),
          role_(role),
          panels_(lay_out(buffer, packed_line_bytes(schedule, depth), next)) {}

    Panels panels(int sibling) const {
        Panels panels = panels_;
        panels.data += sibling * panels.next;
        return panels;
    }

    // Packs whole tiles of lines. `sums` has the operand or the quadrants, as the source lies.
    void pack(const Sum* sums, Span some) const {
        const Index depth = patch_depth(), width = patch_width(some.length, depth);
        for (Index line = some.start; line < some.end(); line += width) {
            for (Index step = 0; step < steps; step += depth) {
                const Box patch = {block_at(line, width, some.end()), block_at(step, depth, steps)};
                if (schedule_.fast.siblings() > 1)
                    pack_siblings(sums, patch);
                else
                    pack_alone(*sums, patch);
                checkpoint(width * depth * kernels_.lanes);
            }
        }
        kernels_.fast->end_streams();
    }

   private:
    Panels lay_out(char* buffer, Index line_bytes, Index next) const {
        if (role_ == of_b) return {buffer, size, tile_lines * size, tile_lines * line_bytes, next};
        return {buffer, line_bytes, size, tile_lines * line_bytes, next};
    }

    // The sums of pairs are added patch by patch, so this must not depend on the threads.
    Index patch_depth() const {
        const Index rows = round_up(schedule_.memory.streams / 2, 2), lanes = kernels_.lanes;
        if (!source_.is_by_lines) return rows * (role_ == of_a ? lanes : 1);
        return role_ == of_a ? steps : even_block(steps, schedule_.fast.run / size, lanes);
    }

    Index patch_width(Index most, Index depth) const {
        const Index run = schedule_.fast.run / size;
        // A patch of A is deeper than one of B, so that its rows are some vectors long.
        if (!source_.is_by_lines)
            return even_block(most, role_ == of_a ? run / 4 : run, tile_lines);
        return role_ == of_b ? tile_lines : divide_up(run, depth);
    }

    // The lines whose steps are contiguous together: a row of A, or a panel of B.
    Index run_lines() const { return role_ == of_b ? tile_lines : 1; }
    char* run_at(const Panels& panels, Index line, Index step) const {
        return panels.data + line * (panels.panel / tile_lines) + step * panels.step;
    }

    // A patch is lines by steps.
    void pack_alone(const Sum& sum, const Box& patch) const {
        Panels to = panels_;
        to.data = run_at(to, patch.rows.start, patch.columns.start);
        write(sum, patch, to);
        const Number zero = 0;
        for (Index line = 0; line < patch.rows.length; line += run_lines()) {
            const char* run = run_at(to, line, 0);
            add_pairs({run, run, &zero}, patch.columns, panels_, patch.rows.start + line);
        }
    }

    void pack_siblings(const Sum* quadrants, const Box& patch) const {
        const Span depth = patch.columns;
        const Index line_bytes =
            role_ == of_b ? depth.length * size : padded_stride(depth.length * size);
        const Index bytes = padded_stride(patch.rows.length * line_bytes);
        const Scratch buffer(4 * bytes);
        for (int q = 0; q < 4; ++q)
            write(quadrants[q], patch, lay_out(buffer.data() + q * bytes, line_bytes, 0));
        static constexpr Number factors[] = {Number(-1), 0, 1};
        for (Index line = 0; line < patch.rows.length; line += run_lines()) {
            const char* first = buffer.data() + line * line_bytes;
            for (int sibling = 0; sibling < 7; ++sibling) {
                const Quadrants& picked = strassen_table[sibling][role_];
                const TwoTerms terms = {first + picked.first * bytes, first + picked.second * bytes,
                                        factors + 1 + picked.sign};
                const Panels to = panels(sibling);
                kernels_.fast->stream_sum(run_lines() * depth.length, terms,
                                          run_at(to, patch.rows.start + line, depth.start));
                add_pairs(terms, depth, to, patch.rows.start + line);
            }
        }
    }

    void add_pairs(const TwoTerms& run, Span depth, const Panels& to, Index line) const {
        const Index paired =
            std::min(depth.end(), schedule_.fast.tile->paired_depth(steps)) - depth.start;
        if (paired <= 0) return;
        char* sums = run_at(to, line, steps);
        if (role_ == of_b)
            kernels_.fast->sum_column_pairs(paired, tile_lines, run, depth.start > 0, sums);
        else
            kernels_.fast->sum_row_pairs(paired, run, depth.start > 0, sums);
    }

    // Sums the way that the terms lie, and then transposes if it must.
    void write(const Sum& sum, const Box& patch, const Panels& to) const {
        const bool by_lines = source_.is_by_lines;
        const Box box = by_lines ? patch : Box{patch.columns, patch.rows};
        const Index columns = box.columns.length;
        if (role_ == of_a && by_lines)
            return write_rows(sum, box, {to.data, to.line, size}, columns);
        if (role_ == of_b && !by_lines)
            return write_rows(sum, box, {to.data, to.step, size, to.panel}, tile_lines);
        const Index stride = padded_stride(columns * size);
        const Scratch buffer(box.rows.length * stride);
        const Matrix rows = {buffer.data(), stride, size};
        write_rows(sum, box, rows, columns);
        // Such a patch of B is one panel, and the rows of A are evenly spaced.
        kernels_.copy(patch.rows.length, patch.columns.length, by_lines ? rows : rows.transposed(),
                      {to.data, to.line, to.step});
    }

    // Each `piece` of a row goes `to.next` after the last.
    void write_rows(const Sum& whole, const Box& box, const Matrix& to, Index piece) const {
        const Sum sum = whole.block(box.rows, box.columns);
        const Index rows = box.rows.length, columns = box.columns.length;
        const Index bytes = source_.buffer_bytes(rows * columns);
        const Scratch buffers(sum.count * bytes);
        SumRun run = {{}, 0, rows, columns, 0, false, to.data, to.row, piece, to.next};
        if (bytes == 0 && sum.count > 0)
            run.rows_ahead = divide_up(schedule_.memory.stream_ahead, sum.count * columns * size);
        const auto flush = [&] {
            kernels_.fast->sum_blocks(run);
            run.count = 0;
            run.adds = true;
        };
        // Terms of one size are summed together. Where the first is short, zeros come before it.
        for (int t = 0; t < sum.count; ++t) {
            const auto& term = sum.terms[t];
            if (term.rows.length != run.rows || term.columns.length != run.columns) flush();
            run.rows = term.rows.length;
            run.columns = term.columns.length;
            const Matrix x = source_.read(term.rows, term.columns, buffers.data() + t * bytes);
            run.terms[run.count++] = {x.data, x.row, &term.factor};
        }
        flush();
    }

    const Schedule& schedule_;
    const Kernels& kernels_;
    const Source& source_;
    const Role role_;
    const Panels panels_;
};

}  // namespace tuned
