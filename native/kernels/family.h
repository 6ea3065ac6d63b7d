// Instantiates all the kernels of one type: the tile shapes that fit this set's registers.
#pragma once
#include "kernels/copy.h"
#include "kernels/dot.h"
#include "kernels/stream.h"
#include "kernels/tile.h"

namespace tuned {
namespace {

template <class Math>
void multiply_standard(Index m, Index n, Index k, const Matrix& a, const Matrix& b, const Matrix& c,
                       const Update& update) {
    Tile<Math, 1, 1, true> entry(1);
    for (Index i = 0; i < m; ++i) {
        for (Index j = 0; j < n; ++j) {
            entry.clear();
            for (Index p = 0; p < k; ++p) entry.step(a.at(i, p).data, 0, b.at(p, j).data);
            entry.write(c.at(i, j).data, 0, update);
        }
    }
}

template <class Math>
void combine(Index length, const char* x, const char* y, char* to, const Update& shared) {
    const Update update = shared;  // a copy, which the stores cannot alias
    const auto combine_at = [&](Index at, const auto& edge) __attribute__((always_inline)) {
        typename Math::Vector sum[1][1] = {{edge.load(x + at)}};
        update_tile<Math>(sum, y + at, to + at, 0, edge, update);
    };
    const Index whole = length / Math::lanes * vector_bytes, rest = length % Math::lanes;
    for (Index at = 0; at < whole; at += vector_bytes) combine_at(at, Edge<Math, false>(0));
    if (rest) combine_at(whole, Edge<Math, true>(rest));
}

template <class Math>
class Family {
   public:
    static constexpr Kernels make(const char* name, const StackKernels* stacks = nullptr,
                                  const FastKernels* fast = nullptr) {
        Kernels kernels = {};
        kernels.name = name;
        kernels.size = Math::size;
        kernels.lanes = Math::lanes;
        kernels.group = Math::group;
        kernels.components = Math::components;
        kernels.multiplier = Math::multiplier;
        kernels.rounds = Math::rounds;
        kernels.standard = multiply_standard<Math>;
        kernels.copy = Copier<Math::size>::copy;
        kernels.combine = combine<Math>;
        kernels.stacks = stacks;
        kernels.fast = fast;
        add_tiles(kernels, std::make_integer_sequence<int, most_tile_vectors * most_tile_rows>{});
        add_dots(kernels, std::make_integer_sequence<int, most_dot_rows * most_dot_columns>{});
        add_streams<Math::rounds ? most_streamed_rows / Math::components : 2>(kernels);
        if constexpr (register_count == 32) {
            kernels.tall[0] = tall<14, 2>();
            kernels.tall[1] = tall<30, 1>();
        } else if constexpr (register_count == 16) {
            kernels.tall[0] = tall<14, 1>();
        }
        return kernels;
    }

   private:
    // Besides its sums, a tile holds one side's operands and one of the other's.
    static constexpr bool fits(int held, int passing) {
        return held * passing * Math::components + held + 1 <= register_count;
    }

    template <int Vectors, int Rows>
    static constexpr void add_tile(Kernels& kernels) {
        // Complex rows count twice, so fewer of them hide the multiply-add's latency.
        if constexpr (fits(Vectors, Rows) && Rows * Math::components <= most_tile_rows) {
            kernels.tiles[0][Vectors - 1][Rows - 1] =
                multiply_tile_run<Math, Rows, Vectors, masks_are_free>;
            kernels.tiles[1][Vectors - 1][Rows - 1] = multiply_tile_run<Math, Rows, Vectors, true>;
            kernels.tile_rows[Vectors - 1] = Rows;
        }
    }

    template <int Rows, int Columns>
    static constexpr void add_dot(Kernels& kernels) {
        // Integers come here only for vectors, so their few shapes keep the build short.
        constexpr int most_rows = Math::rounds ? most_dot_rows : 2;
        constexpr int most_columns = Math::rounds ? most_dot_columns : 4;
        if constexpr (fits(Rows, Columns) && Rows <= most_rows &&
                      Columns <= least(most_columns, Math::lanes)) {
            kernels.dots[Rows - 1][Columns - 1] = multiply_dot_run<Math, Rows, Columns>;
            kernels.dot_columns[Rows - 1] = Columns;
        }
    }

    template <int Rows>
    static constexpr void add_streams(Kernels& kernels) {
        if constexpr (Rows > 0 && Math::group == 1 && register_count >= 16) {
            kernels.streams[Rows - 1] = Streamer<Math, Rows>::multiply;
            add_streams<Rows - 1>(kernels);
        }
    }

    template <int RealRows, int Vectors>
    static constexpr TallKernel tall() {
        constexpr int rows = RealRows / Math::components;
        return {rows, Vectors, multiply_tile_run<Math, rows, Vectors, false>};
    }

    template <int... Shapes>
    static constexpr void add_tiles(Kernels& kernels, std::integer_sequence<int, Shapes...>) {
        (add_tile<Shapes / most_tile_rows + 1, Shapes % most_tile_rows + 1>(kernels), ...);
    }

    template <int... Shapes>
    static constexpr void add_dots(Kernels& kernels, std::integer_sequence<int, Shapes...>) {
        (add_dot<Shapes / most_dot_columns + 1, Shapes % most_dot_columns + 1>(kernels), ...);
    }
};

}  // namespace

// Each is a constant: an initialiser would run this set's instructions when the library loads.
namespace TUNED_ISA {
extern const Kernels float32, float64, complex64, complex128;
extern const Kernels int32, int64, bits, pairs, vnni_pairs, vnni_quads;
extern const StackKernels float32_stacks, float64_stacks, complex64_stacks, complex128_stacks;
extern const StackKernels int32_stacks, int64_stacks;
extern const FastKernels float32_fast, float64_fast, int32_fast, int64_fast;
}  // namespace TUNED_ISA

}  // namespace tuned
