// The kernels under Strassen's recursion: a tile that may halve its multiplications and is added to
// several blocks of the result, and the passes that survey and scale operands beforehand.
#include "kernels/arithmetic.h"
#include "kernels/fast_contract.h"
#include "kernels/isa/streaming.h"
#include "kernels/prefetch.h"

namespace tuned {
namespace {

// Winograd's inner product: a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1. The last two terms
// belong to a row and a column, so they are summed once, while packing. That trades a multiply-add
// for two additions, which run beside the other rows' or steps' work where adders are separate.
template <class Math, int Rows, int Vectors, int PairedRows, int Pairs, int Singles>
class PairedTile {
    using Vector = typename Math::Vector;
    static constexpr int size = Math::size, b_step = Vectors * vector_bytes;

   public:
    // A small tile's row would not repay leaving the loop.
    static constexpr int stretch_rows = register_count == 32 ? 1 : Rows;

    static void multiply(const PairedRun& run) {
        PairedTile tile(run);
        const char *a = run.a, *b = run.b, *a_after = run.a_after;
        const char *a_single = a + run.paired_depth * size,
                   *b_single = b + run.paired_depth * b_step;
        const Index b_ahead = run.b_ahead * b_step, a_pace = run.a_pace;
        const Stretch* end = run.stretches + run.stretch_count;
        for (const Stretch* stretch = run.stretches; stretch != end; ++stretch) {
            TUNED_UNROLL(i, stretch_rows) {
                fetch_row(run.c + stretch->c + i * run.c_row);
                if (run.c_before) add_row(run, *stretch, i);
            }
            // B has pushed the next row out of L1 since it was fetched.
            if (stretch_rows == 1 && run.c_before && stretch + 1 != end) {
                fetch_row(run.c_before + stretch[1].c);
                fetch_lines<b_step>(Into<Cache::fetch_to_l1>{}, stretch[1].sums);
            }
            for (Index turns = stretch->turns; turns > 0; --turns) {
                Cache::fetch_to_l1(a_after);
                a_after += a_pace;
                TUNED_UNROLL(pair, Pairs) {
                    // Wide pairs take B faster than the hardware's own prefetching brings it.
                    if (b_step > cache_line)
                        fetch_lines<2 * b_step>(Into<Cache::fetch_to_l1>{}, b + b_ahead);
                    tile.take_pair(a, b);
                    a += 2 * size;
                    b += 2 * b_step;
                }
                TUNED_UNROLL(single, Singles) {
                    tile.take_single(a_single, b_single);
                    a_single += size;
                    b_single += b_step;
                }
            }
        }
        char* to = run.sums;
        TUNED_UNROLL(i, Rows) TUNED_UNROLL(v, Vectors) {
            store(to + i * b_step + v * vector_bytes, tile.sums_[i][v]);
        }
    }

   private:
    // Spread evenly, to keep both kinds of unit busy throughout.
    static constexpr bool is_paired(int i) {
        return (i + 1) * PairedRows / Rows > i * PairedRows / Rows;
    }

    TUNED_INLINE explicit PairedTile(const PairedRun& run) : a_row_(run.a_row) {
        TUNED_UNROLL(i, Rows) TUNED_UNROLL(v, Vectors) {
            sums_[i][v] = Vector{};
            if (!is_paired(i)) continue;
            sums_[i][v] -= entry(run.a + run.depth * size, i) +
                           load<Vector>(run.b + run.depth * b_step + v * vector_bytes);
        }
    }

    // Into L1, although it will not stay there: fetching only into L2 proved slower.
    static TUNED_INLINE void fetch_row(const char* c) {
        fetch_rows(Into<Cache::fetch_to_l1>{}, c, 0, 1, b_step);
    }

    static TUNED_INLINE void add_row(const PairedRun& run, const Stretch& stretch, int i) {
        const Vector factor = broadcast(load<typename Math::Lane>(stretch.factor));
        const char* sums = stretch.sums + i * b_step;
        char* c = run.c_before + stretch.c + i * run.c_row;
        static constexpr Vector zeros[Vectors] = {};
        const char* old = stretch.adds ? c : reinterpret_cast<const char*>(zeros);
        Vector row[Vectors];
        TUNED_UNROLL(v, Vectors) {
            row[v] = Math::multiply_add(factor, load<Vector>(sums + v * vector_bytes),
                                        load<Vector>(old + v * vector_bytes));
        }
        TUNED_UNROLL(v, Vectors) store(c + v * vector_bytes, row[v]);
    }

    TUNED_INLINE Vector entry(const char* a, int i) const {
        return broadcast(load<typename Math::Lane>(a + i * a_row_));
    }

    static TUNED_INLINE void load_step(const char* b, Vector (&step)[Vectors]) {
        TUNED_UNROLL(v, Vectors) step[v] = in_register(load<Vector>(b + v * vector_bytes));
    }

    TUNED_INLINE void add_product(const char* a, int i, const Vector (&step)[Vectors]) {
        const Vector x = entry(a, i);
        TUNED_UNROLL(v, Vectors) sums_[i][v] = Math::multiply_add(x, step[v], sums_[i][v]);
    }

    TUNED_INLINE void take_single(const char* a, const char* b) {
        Vector step[Vectors];
        load_step(b, step);
        TUNED_UNROLL(i, Rows) add_product(a, i, step);
    }

    TUNED_INLINE void take_pair(const char* a, const char* b) {
        Vector b0[Vectors], b1[Vectors];
        load_step(b, b0);
        load_step(b + b_step, b1);
        TUNED_UNROLL(i, Rows) {
            if (!is_paired(i)) {
                add_product(a, i, b0);
                add_product(a + size, i, b1);
                continue;
            }
            const Vector a0 = entry(a, i), a1 = entry(a + size, i);
            TUNED_UNROLL(v, Vectors) {
                sums_[i][v] = Math::multiply_add(a0 + b1[v], a1 + b0[v], sums_[i][v]);
            }
        }
    }

    const Index a_row_;
    Vector sums_[Rows][Vectors];
};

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
void sum_few_blocks(const SumRun& run) {
    using Vector = typename Math::Vector;
    const Index rows = run.rows, columns = run.columns, piece = run.piece, to_piece = run.to_piece;
    const bool adds = run.adds;
    Vector factors[Count + 1];
    TUNED_UNROLL(t, Count) factors[t] = broadcast(load<typename Math::Lane>(run.terms[t].factor));
    for (Index i = 0; i < rows; ++i) {
        const char *lines[Count + 1], *afters[Count + 1];
        TUNED_UNROLL(t, Count) {
            lines[t] = run.terms[t].first + i * run.terms[t].row;
            afters[t] = lines[t] + run.rows_ahead * run.terms[t].row;
        }
        char* to = run.to + i * run.to_row;
        for (Index j = 0; j < columns; j += piece, to += to_piece) {
            const Index start = j * Math::size;
            for_each_vector<Math>(least(piece, columns - j), [&](Index at, auto read, auto write) {
                Vector sum = adds ? read(to) : Vector{};
                TUNED_UNROLL(t, Count) {
                    sum = Math::multiply_add(factors[t], read(lines[t] + start), sum);
                    Cache::fetch_to_l1(afters[t] + start + at);
                }
                write(to, sum);
            });
        }
    }
}

template <class Math, int Most = most_terms>
void sum_blocks(const SumRun& run) {
    if (run.count == Most) return sum_few_blocks<Math, Most>(run);
    if constexpr (Most > 0) sum_blocks<Math, Most - 1>(run);
}

template <class Math>
class SumOfTwo {
   public:
    TUNED_INLINE explicit SumOfTwo(const TwoTerms& terms)
        : x_(terms.x), y_(terms.y), factor_(broadcast(load<typename Math::Lane>(terms.factor))) {}

    template <class Read>
    TUNED_INLINE typename Math::Vector operator()(const Read& read, Index offset = 0) const {
        return Math::multiply_add(factor_, read(y_ + offset), read(x_ + offset));
    }

   private:
    const char *const x_, *const y_;
    const typename Math::Vector factor_;
};

template <class Math>
void stream_sum(Index length, const TwoTerms& terms, char* to) {
    const SumOfTwo<Math> sum(terms);
    [[maybe_unused]] const Index whole = length / Math::lanes * vector_bytes;
    for_each_vector<Math>(length, [&]([[maybe_unused]] Index at, auto read, auto write) {
#ifdef __SSE2__
        if (at < whole) return stream_vector(to + at, (VectorOf<float>)sum(read));
#endif
        write(to, sum(read));
    });
}

void end_stream_sums() {
#ifdef __SSE2__
    end_streams();
#endif
}

template <class Math>
void sum_row_pairs(Index depth, const TwoTerms& terms, bool adds, char* to) {
    using Lane = typename Math::Lane;
    const SumOfTwo<Math> row(terms);
    // Two sums take turns, so that each multiply-add need not wait for the last.
    typename Math::Vector sums = {}, others = {};
    for_each_vector<Math>(depth, [&](Index, auto read, auto) {
        const auto x = row(read), sum = Math::multiply_add(x, shuffle<SwapNeighbours>(x, x), sums);
        sums = others;
        others = sum;
    });
    sums += others;
    Lane sum = 0;
    TUNED_UNROLL(pair, Math::lanes / 2) sum += sums[2 * pair];
    store(to, Lane(adds ? load<Lane>(to) + sum : sum));
}

template <class Math>
void sum_column_pairs(Index depth, Index columns, const TwoTerms& terms, bool adds, char* to) {
    const SumOfTwo<Math> panel(terms);
    const Index step = columns * Math::size;
    for_each_vector<Math>(columns, [&](Index, auto read, auto write) {
        typename Math::Vector sum = {};
        for (Index at = 0; at < depth * step; at += 2 * step)
            sum = Math::multiply_add(panel(read, at), panel(read, at + step), sum);
        write(to, adds ? read(to) + sum : sum);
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
void scale_line(Index length, const char* line, const void* factor, const void* factors, char* to) {
    using Lane = typename Math::Lane;
    const auto common = broadcast(factor ? load<Lane>(factor) : Lane{1});
    const auto* each = static_cast<const char*>(factors);
    for_each_vector<Math>(length, [=](Index, auto read, auto write) {
        write(to, read(line) * (each ? common * read(each) : common));
    });
}

template <class Math, int Rows, int Vectors, int PairedRows, int Pairs, int Singles>
constexpr void add_tile(FastKernels& fast) {
    using Tile = PairedTile<Math, Rows, Vectors, PairedRows, Pairs, Singles>;
    fast.tiles[fast.tile_count++] = {
        Rows, Vectors, PairedRows, Pairs, Singles, Tile::stretch_rows, Tile::multiply};
}

template <class Math>
constexpr FastKernels fast_kernels() {
    FastKernels fast = {};
    if constexpr (register_count == 32) {
        add_tile<Math, 6, 4, 0, 0, 2>(fast);
        add_tile<Math, 7, 3, 4, 1, 0>(fast);
        add_tile<Math, 7, 3, 7, 1, 0>(fast);
    } else {
        add_tile<Math, 4, register_count == 16 ? 3 : 2, 0, 0, 2>(fast);
        // With so few sums, a row that is never paired would wait for its own multiply-adds.
        add_tile<Math, 4, 2, 4, 2, 1>(fast);
        add_tile<Math, 4, 2, 4, 1, 0>(fast);
    }
    fast.sum_blocks = sum_blocks<Math>;
    fast.stream_sum = stream_sum<Math>;
    fast.end_streams = end_stream_sums;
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
