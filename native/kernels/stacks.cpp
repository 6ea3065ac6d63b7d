// Instantiates the kernels for stacks of small matrices. What is left out goes to the tiles, which
// keeps the build short.
#include "kernels/dense.h"
#include "kernels/held.h"
#include "kernels/isa/streaming.h"
#include "kernels/row_dots.h"

namespace tuned::TUNED_ISA {
namespace {

template <class Math>
class StackFamily {
   public:
    static constexpr StackKernels make() {
        StackKernels kernels = {};
        add_widths<Math::size>(kernels);
        if constexpr (is_real_float) {
            constexpr int rows = least(vector_bytes, 32) / Math::size;
            constexpr int vectors = least(4, (register_count - 1) / (rows + 1));
            kernels.turning = turning<rows>(std::make_integer_sequence<int, vectors>{});
            add_dots<16>(kernels);
            kernels.dense[kernels.dense_count++] = {
                1,         1,           0, Lie::planes,          Lie::planes,
                Lie::rows, Math::lanes, 0, multiply_planes<Math>};
            add_dense<2>(kernels);
            add_dense<3>(kernels);
            add_dense<4>(kernels);
            // Lists of rows that are too short for the lanes of a dot kernel.
            add<1, 0, 5, Lie::rows, Lie::shared>(kernels);
            add<1, 0, 6, Lie::rows, Lie::shared>(kernels);
            add<1, 0, 7, Lie::rows, Lie::shared>(kernels);
        } else if constexpr (!Math::rounds && Math::lanes > 4) {
            add_dense<2>(kernels);
            add_dense<3>(kernels);
            add_dense<4>(kernels);
        } else if constexpr (Math::components == 2 && Math::lanes > 2) {
            add<2, 2, 2>(kernels);
            add<2, 1, 2>(kernels);
        }
        kernels.stream = stream;
        kernels.end_streams = end_streams;
        return kernels;
    }

   private:
    static constexpr bool is_real_float = Math::rounds && Math::components == 1;

    template <class Cover, int... Steps, int... Rows>
    static constexpr HeldKernels held(int pieces, std::integer_sequence<int, Steps...>,
                                      std::integer_sequence<int, Rows...>) {
        return {int(Cover::bytes / Math::size) - (Cover::vectors < pieces),
                Cover::vectors,
                pieces,
                sizeof...(Steps),
                sizeof...(Rows),
                {multiply_holding_b<Math, Cover, Steps + 1>...},
                {multiply_holding_c<Math, Cover, Rows + 1>...}};
    }

    template <int Bytes, int Pieces>
    static constexpr void add_width(StackKernels& kernels) {
        using Cover = Row<Math, Bytes, Pieces>;
        // Besides the rows that stay, the registers hold one that passes and an entry of A.
        constexpr int fit = (register_count - 1) / Cover::vectors - Math::components;
        constexpr int steps = least(fit, is_real_float ? most_held_steps : most_held_steps / 2);
        // Taller tiles save few loads, and end in a longer burst of stores.
        constexpr int tallest[] = {Cover::bytes < vector_bytes ? 8 : most_held_rows, 10, 8, 6};
        constexpr int rows = is_real_float ? least(fit, tallest[Cover::vectors - 1]) : 0;
        if constexpr (steps > 0 && (is_real_float || Cover::bytes <= 4 * Math::size)) {
            kernels.held[kernels.held_count++] =
                held<Cover>(Pieces, std::make_integer_sequence<int, steps>{},
                            std::make_integer_sequence<int, rows>{});
        }
    }

    template <int Bytes>
    static constexpr void add_widths(StackKernels& kernels) {
        add_width<Bytes, 1>(kernels);
        if constexpr (Bytes > Math::size || Bytes == vector_bytes) add_width<Bytes, 2>(kernels);
        if constexpr (Bytes < vector_bytes) {
            add_widths<2 * Bytes>(kernels);
        } else if constexpr (is_real_float) {
            add_width<Bytes, 3>(kernels);
            if constexpr (register_count >= 16 && Math::lanes <= 8) add_width<Bytes, 4>(kernels);
        }
    }

    template <int Rows, int... Vectors>
    static constexpr TurningKernels turning(std::integer_sequence<int, Vectors...>) {
        TurningKernels kernels = {
            Rows,
            sizeof...(Vectors),
            {multiply_turning_c<Math, Row<Math, vector_bytes, Vectors + 1>, Rows>...},
            nullptr};
        if constexpr (Rows < Math::lanes)
            kernels.narrow = multiply_turning_c<Math, Row<Math, vector_bytes / 2, 2>, Rows>;
        return kernels;
    }

    template <int Bytes>
    static constexpr void add_dots(StackKernels& kernels) {
        using Dots = RowDots<Math, Bytes, false>;
        kernels.dots[kernels.dot_count++] = {Dots::lanes, Dots::group, Dots::multiply,
                                             RowDots<Math, Bytes, true>::multiply};
        if constexpr (Bytes < vector_bytes) add_dots<2 * Bytes>(kernels);
    }

    template <int M, int N, int K, Lie A = Lie::rows, Lie B = Lie::rows>
    static constexpr void add(StackKernels& kernels) {
        kernels.dense[kernels.dense_count++] = Dense<Math, M, N, K, A, B>::kernel();
    }

    template <int Side>
    static constexpr void add_dense(StackKernels& kernels) {
        // A row that fills a vector has nothing to gain from its neighbours.
        if constexpr (Side < Math::lanes) {
            add<Side, Side, Side>(kernels);
            add<1, Side, Side, Lie::rows, Lie::shared>(kernels);
        }
        add<1, 1, Side>(kernels);
        if constexpr (is_real_float) {
            if constexpr (Side < Math::lanes) {
                add<Side, Side, Side, Lie::columns>(kernels);
                add<1, Side, Side>(kernels);
            }
            add<Side, Side, Side, Lie::rows, Lie::columns>(kernels);
            add<Side, 1, Side>(kernels);
            add<1, 0, Side, Lie::rows, Lie::shared>(kernels);
        }
    }
};

}  // namespace

extern const StackKernels float32_stacks, float64_stacks, complex64_stacks, complex128_stacks;
constexpr StackKernels float32_stacks = StackFamily<Arithmetic<float>>::make();
constexpr StackKernels float64_stacks = StackFamily<Arithmetic<double>>::make();
constexpr StackKernels complex64_stacks = StackFamily<Arithmetic<float, 2>>::make();
constexpr StackKernels complex128_stacks = StackFamily<Arithmetic<double, 2>>::make();

extern const StackKernels int32_stacks, int64_stacks;
constexpr StackKernels int32_stacks = StackFamily<Arithmetic<uint32_t>>::make();
constexpr StackKernels int64_stacks = StackFamily<Arithmetic<uint64_t>>::make();

}  // namespace tuned::TUNED_ISA
