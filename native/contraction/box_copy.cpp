#include "contraction/box_copy.h"

#include <cstring>

#include "dispatch/routes.h"

namespace tuned {

BoxCopy::BoxCopy(const Machine& machine, const Axes& axes, tuned_dtype from, tuned_dtype to,
                 bool fills_stage)
    : outer_(merged(axes)),
      route_(plain_route(fills_stage ? from : to, TUNED_MODE_ACCURATE, machine.host.isa)),
      from_(from),
      to_(to),
      fills_stage_(fills_stage),
      lanes_(route_.kernels->lanes) {
    const Role stage = fills_stage ? role_b : role_a, tensor = fills_stage ? role_a : role_b;
    const double volume = volume_of(outer_);
    // Casts take contiguous lines of the stage, and plain copies write contiguous lines best.
    const Role lines = has_same_bits({from}, {to}) ? role_b : stage;
    sort_as_in(outer_, tensor);
    const bool has_gaps =
        !outer_.empty() && outer_.back().reach(tensor) > size_of(fills_stage ? from : to);
    columns_ = take_best(outer_, [&](const Axis& axis) { return 1.0 / (1 + axis.reach(lines)); });
    const auto time_with = [&](const Axis& rows) {
        return time_for(machine, rows, columns_) * volume / rows.size / columns_.size;
    };
    // Of axes that do about as well, the nearest follows the tensor through memory.
    rows_ = take_best(outer_, [&](const Axis& axis) {
        return (&axis == &outer_.back() ? 1.5 : 1) / time_with(axis);
    });
    nanoseconds_ = time_with(rows_);
    // The elements of a diagonal, or of a slice with steps, bring what lies between them.
    if (has_gaps)
        nanoseconds_ +=
            volume * std::min<Index>(columns_.reach(tensor), cache_line) / machine.l2_rate;
    // Cache lines that the next call shares with this one have to last in L1 until then.
    const auto most_of = [&](const Axis& side) {
        const auto shares_lines = [&](const Axis& axis) {
            return std::min(axis.reach(role_a), axis.reach(role_b)) < cache_line;
        };
        if (std::none_of(outer_.begin(), outer_.end(), shares_lines)) return side.size;
        const Index fitting =
            Index(machine.l1_room()) / (side.reach(role_a) + side.reach(role_b) + 1);
        return even_block(side.size, std::max(fitting, 4 * lanes_), lanes_);
    };
    most_rows_ = most_of(rows_);
    most_columns_ = most_of(columns_);
}

double BoxCopy::time_for(const Machine& machine, const Axis& rows, const Axis& columns) const {
    const Index size = size_of(from_);
    const double alone = std::max(machine.scattered, 2 * machine.load);
    const bool has_rows =
        columns.strides[role_a] == size && columns.strides[role_b] == size_of(to_);
    if (!has_same_bits({from_}, {to_}))
        return rows.size *
               (machine.copy_start + columns.size * (machine.convert + (has_rows ? 0 : alone)));
    const double vectors = divide_up(columns.size, lanes_);
    if (has_rows) return machine.copy_start + rows.size * vectors * machine.pack;
    double time = alone * rows.size * columns.size;
    if (rows.strides[role_a] == size && columns.strides[role_b] == size) {
        const double shuffled = rows.size <= 4 ? rows.size : round_up(rows.size, lanes_);
        time = std::min(
            time, shuffled * vectors * (machine.pack + std::log2(lanes_) * machine.transpose));
    }
    // Each line of the result that a transposition only begins is fetched again to be finished.
    const bool is_apart =
        rows.reach(role_b) > cache_line && columns.size * size_of(to_) % cache_line;
    return machine.copy_start + time + is_apart * rows.size * cache_line / machine.l2_rate;
}

template <class Visit>
void BoxCopy::for_each_matrix(char* from, char* to, const Visit& visit) const {
    for (Index i = 0; i < rows_.size; i += most_rows_) {
        for (Index j = 0; j < columns_.size; j += most_columns_) {
            const Index rows = std::min(most_rows_, rows_.size - i);
            const Index columns = std::min(most_columns_, columns_.size - j);
            for_each_place(outer_, {from, to, nullptr}, false, [&](const Places& at, bool) {
                const auto matrix = [&](Role role) {
                    return Matrix{at[role], rows_.strides[role], columns_.strides[role]}.at(i, j);
                };
                visit(rows, columns, matrix(role_a), matrix(role_b));
            });
        }
    }
}

void BoxCopy::run(char* from, char* to) const {
    if (has_same_bits({from_}, {to_})) return for_each_matrix(from, to, route_.copy);
    const Cast cast(*route_.casts, {from_}, {fills_stage_ ? to_ : from_});
    for_each_matrix(from, to, [&](Index rows, Index columns, const Matrix& x, const Matrix& y) {
        for (Index i = 0; i < rows; ++i) {
            if (fills_stage_)
                cast(columns, x.at(i, 0).data, x.column, y.at(i, 0).data);
            else
                route_.store(columns, x.at(i, 0).data, y.at(i, 0).data, y.column, {});
        }
    });
}

void conjugate(char* stage, Index bytes, tuned_dtype dtype) {
    typedef uint64_t Bits __attribute__((vector_size(16)));
    constexpr float singles[] = {0.f, -0.f, 0.f, -0.f};
    constexpr double doubles[] = {0., -0.};
    Bits signs;
    std::memcpy(&signs, dtype == TUNED_COMPLEX64 ? static_cast<const void*>(singles) : doubles,
                sizeof signs);
    for (Index at = 0; at < bytes; at += sizeof signs) {
        Bits numbers;
        std::memcpy(&numbers, stage + at, sizeof numbers);
        numbers ^= signs;
        std::memcpy(stage + at, &numbers, sizeof numbers);
    }
}

}  // namespace tuned
