// The kernels under Strassen's recursion: a tile that may halve its multiplications and is added to
// several blocks of the result, and the passes that survey and scale operands beforehand.
#include "kernels/arithmetic.h"
#include "kernels/fast_contract.h"
#include "kernels/prefetch.h"

namespace tuned {
namespace {

// Winograd's inner product: a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1. The last two terms
// belong to a row and a column, so they are summed once, while packing. That trades a multiply-add
// for two additions, which run beside the other rows' work where adders are separate.
template <class Math, int Rows, int Vectors, int Paired>
void multiply_paired(const PairedRun& run) {
    using Vector = typename Math::Vector;
    using Lane = typename Math::Lane;
    constexpr int b_step = Vectors * vector_bytes, steps = Paired > 0 ? 2 : 1;
    // Spread evenly, to keep both kinds of unit busy throughout.
    constexpr auto is_paired = [](int i) { return (i + 1) * Paired / Rows > i * Paired / Rows; };
    const Index depth = run.depth, a_row = run.a_row, c_row = run.c_row,
                b_ahead = run.b_ahead * b_step;
    const auto entry = [&](const char* a, int i) __attribute__((always_inline)) {
        return broadcast(load<Lane>(a + i * a_row));
    };

    Vector sums[Rows][Vectors];
    TUNED_UNROLL(i, Rows) TUNED_UNROLL(v, Vectors) {
        sums[i][v] = Vector{};
        if (!is_paired(i)) continue;
        sums[i][v] -= entry(run.a + depth * Math::size, i) +
                      load<Vector>(run.b + depth * b_step + v * vector_bytes);
    }
    const char *a = run.a, *b = run.b, *a_after = run.a_after;
    // Each stretch of k hides the fetching of one row of the result, and of the next rows of A.
    const Index stretch = depth / 2 / (run.target_count * Rows) * 2 * Math::size;
    for (int row = 0, rows = run.target_count * Rows; row < rows; ++row) {
        fetch_rows(Into<Cache::fetch_to_l2>{}, run.targets[row / Rows].c + row % Rows * c_row, 0, 1,
                   b_step);
        const char* end = row + 1 < rows ? a + stretch : run.a + depth * Math::size;
        for (; a != end; a += steps * Math::size, b += steps * b_step) {
            Cache::fetch_to_l2(a_after);
            a_after += 2 * steps * Math::size;
            // Pairs take B faster than the hardware's own prefetching brings it.
            if (Paired > 0) fetch_lines<2 * b_step>(Into<Cache::fetch_to_l1>{}, b + b_ahead);
            Vector rows[steps][Vectors];
            TUNED_UNROLL(p, steps) TUNED_UNROLL(v, Vectors) {
                rows[p][v] = load<Vector>(b + p * b_step + v * vector_bytes);
            }
            TUNED_UNROLL(i, Rows) {
                if (is_paired(i)) {
                    const Vector a0 = entry(a, i), a1 = entry(a + Math::size, i);
                    TUNED_UNROLL(v, Vectors) {
                        sums[i][v] = Math::multiply_add(a0 + rows[steps - 1][v], a1 + rows[0][v],
                                                        sums[i][v]);
                    }
                    continue;
                }
                TUNED_UNROLL(p, steps) TUNED_UNROLL(v, Vectors) {
                    sums[i][v] =
                        Math::multiply_add(entry(a + p * Math::size, i), rows[p][v], sums[i][v]);
                }
            }
        }
    }
    for (int target = 0; target < run.target_count; ++target) {
        const Vector factor = broadcast(load<Lane>(run.targets[target].factor));
        char* c = run.targets[target].c;
        // Loads go well before stores: a CPU holds back a load whose address ends like a store's.
        constexpr int spare = register_count - Rows * Vectors - 1,
                      lead = spare > Vectors ? spare / Vectors : 1;
        Vector updated[Rows][Vectors];
        TUNED_UNROLL(first, (Rows + lead - 1) / lead) {
            const int end = least(Rows, (first + 1) * lead);
            TUNED_UNROLL(i, Rows) TUNED_UNROLL(v, Vectors) {
                if (i < first * lead || i >= end) continue;
                const Vector old = load<Vector>(c + i * c_row + v * vector_bytes);
                updated[i][v] = Math::multiply_add(factor, sums[i][v], old);
            }
            TUNED_UNROLL(i, Rows) TUNED_UNROLL(v, Vectors) {
                if (i >= first * lead && i < end)
                    store(c + i * c_row + v * vector_bytes, updated[i][v]);
            }
        }
    }
}

// Calls visit(offset, read, write) for each vector of a contiguous line. Unused lanes read as
// zeros.
template <class Math, class Visit>
TUNED_INLINE void for_each_vector(Index length, const Visit& visit) {
    using Vector = typename Math::Vector;
    const Index whole = length / Math::lanes * vector_bytes, rest = length % Math::lanes;
    for (Index at = 0; at < whole; at += vector_bytes) {
        visit(
            at, [at](const char* from) { return load<Vector>(from + at); },
            [at](char* to, Vector value) { store(to + at, value); });
    }
    if (rest == 0) return;
    const FirstLanes<Vector> tail(rest);
    visit(
        whole, [&](const char* from) { return tail.load(from + whole); },
        [&](char* to, Vector value) { tail.store(to + whole, value); });
}

template <class Math, int Count>
TUNED_INLINE void sum_few_lines(Index length, const LineTerm* terms, Index ahead, char* to) {
    const char* lines[Count];
    typename Math::Vector factors[Count];
    TUNED_UNROLL(t, Count) {
        lines[t] = terms[t].line;
        factors[t] = broadcast(load<typename Math::Lane>(terms[t].factor));
    }
    for_each_vector<Math>(length, [&](Index at, auto read, auto write) {
        auto sum = factors[0] * read(lines[0]);
        TUNED_UNROLL(t, Count - 1)
        sum = Math::multiply_add(factors[t + 1], read(lines[t + 1]), sum);
        TUNED_UNROLL(t, Count) Cache::fetch_to_l1(lines[t] + at + ahead);
        write(to, sum);
    });
}

template <class Math, int Most = most_line_terms>
void sum_lines(Index length, const LineTerm* terms, int count, Index ahead, char* to) {
    if constexpr (Most == 0)
        __builtin_memset(to, 0, length * Math::size);
    else if (count == Most)
        sum_few_lines<Math, Most>(length, terms, ahead, to);
    else
        sum_lines<Math, Most - 1>(length, terms, count, ahead, to);
}

template <class Math>
void sum_row_pairs(Index depth, char* row) {
    typename Math::Vector sums = {};
    for_each_vector<Math>(depth, [&](Index, auto read, auto) {
        sums = Math::multiply_add(read(row), shuffle<SwapNeighbours>(read(row), read(row)), sums);
    });
    typename Math::Lane sum = 0;
    TUNED_UNROLL(pair, Math::lanes / 2) sum += sums[2 * pair];
    store(row + depth * Math::size, sum);
}

template <class Math>
void sum_column_pairs(Index depth, Index columns, char* panel) {
    const Index step = columns * Math::size;
    char* end = panel + depth * step;
    for_each_vector<Math>(columns, [=](Index, auto read, auto write) {
        typename Math::Vector sum = {};
        for (const char* b = panel; b != end; b += 2 * step) {
            sum = Math::multiply_add(read(b), read(b + step), sum);
        }
        write(end, sum);
    });
}

template <class Math, bool SquaresAcross>
TUNED_INLINE Magnitudes survey_one_way(const SurveyRun& run) {
    using Vector = typename Math::Vector;
    using Lane = typename Math::Lane;
    const Vector scale = broadcast(load<Lane>(run.scale));
    const char *line = run.line, *after = run.after;
    char *sums_across = run.sums_across, *squares_across = run.squares_across;
    Vector sums = {}, squares = {};
    for_each_vector<Math>(run.length, [&](Index at, auto read, auto write) {
        Cache::fetch_to_l1(after + at);
        const Vector entries = read(line), size = entries < 0 ? -entries : entries;
        const Vector scaled = entries * scale, square = scaled * scaled;
        sums += size;
        write(sums_across, read(sums_across) + size);
        if constexpr (SquaresAcross)
            write(squares_across, read(squares_across) + square);
        else
            squares += square;
    });
    Lane sum = 0, sum_of_squares = 0;
    TUNED_UNROLL(lane, Math::lanes) {
        sum += sums[lane];
        if constexpr (!SquaresAcross) sum_of_squares += squares[lane];
    }
    return {sum, sum_of_squares};
}

template <class Math>
Magnitudes survey_line(const SurveyRun& run) {
    return run.squares_across ? survey_one_way<Math, true>(run) : survey_one_way<Math, false>(run);
}

template <class Math>
void scale_line(Index length, const char* line, const void* factor, const char* factors, char* to) {
    const auto common = broadcast(load<typename Math::Lane>(factor));
    for_each_vector<Math>(length, [=](Index, auto read, auto write) {
        write(to, read(line) * (common * read(factors)));
    });
}

template <class Math, int Rows, int Vectors, int Paired>
constexpr void add_paired(FastKernels& fast) {
    fast.tiles[fast.tile_count++] = {Rows, Vectors, Paired,
                                     multiply_paired<Math, Rows, Vectors, Paired>};
}

template <class Math>
constexpr FastKernels fast_kernels() {
    FastKernels fast = {};
    if constexpr (register_count == 32) {
        add_paired<Math, 6, 4, 0>(fast);
        add_paired<Math, 7, 3, 4>(fast);
        add_paired<Math, 7, 3, 7>(fast);
    } else {
        add_paired<Math, 4, register_count == 16 ? 3 : 2, 0>(fast);
        add_paired<Math, 4, 2, 4>(fast);
    }
    fast.sum_lines = sum_lines<Math>;
    fast.sum_row_pairs = sum_row_pairs<Math>;
    fast.sum_column_pairs = sum_column_pairs<Math>;
    if constexpr (Math::rounds) {
        fast.survey_line = survey_line<Math>;
        fast.scale_line = scale_line<Math>;
    }
    return fast;
}

}  // namespace

namespace TUNED_ISA {
extern const FastKernels float32_fast, float64_fast, int32_fast, int64_fast;
constexpr FastKernels float32_fast = fast_kernels<Arithmetic<float>>();
constexpr FastKernels float64_fast = fast_kernels<Arithmetic<double>>();
constexpr FastKernels int32_fast = fast_kernels<Arithmetic<uint32_t>>();
constexpr FastKernels int64_fast = fast_kernels<Arithmetic<uint64_t>>();
}  // namespace TUNED_ISA

}  // namespace tuned
