// Runs a plan's algorithm on kernels that only print the tiles they are given.
// Arguments: the bytes of a tuned_plan in hexadecimal, then m, n, k and the lanes in a vector.
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <utility>
#include <vector>

#include "algorithms/blocked.cpp"
#include "algorithms/classic.cpp"
#include "algorithms/small.cpp"
#include "algorithms/tiles.cpp"
#include "dispatch/blocks.cpp"
#include "dispatch/method.cpp"
#include "dispatch/shape.cpp"
#include "runtime/interrupt.cpp"

namespace tuned {
tuned_host host = {TUNED_ISA_BASELINE, 0, 0, 0, 32 << 10, 1 << 20, 1 << 20, "", ""};
Scratch::Scratch(int64_t bytes) : data_(new char[bytes]) {}
Scratch::~Scratch() { delete[] data_; }
}  // namespace tuned

using namespace tuned;

// Each entry of A holds its own index, which shows a tile's place in k even in a packed copy.
static std::vector<Index> a, b, c;
static Index n, k, lanes;

static bool is_copy(const char* at, const std::vector<Index>& of) {
    const auto offset = reinterpret_cast<uintptr_t>(at) - reinterpret_cast<uintptr_t>(of.data());
    return offset >= of.size() * sizeof(Index);
}

static void print(const TileRun& run, int rows, Index columns) {
    for (Index t = 0; t < run.count; ++t) {
        const Index at = reinterpret_cast<Index*>(run.c + t * run.c_next) - c.data();
        const Index p = *reinterpret_cast<const Index*>(run.a + t * run.a_next) % k;
        const Index fields[] = {at / n,
                                at % n,
                                p,
                                rows,
                                columns,
                                run.depth,
                                run.update.keep,
                                is_copy(run.a, a),
                                is_copy(run.b, b),
                                run.prefetch.a,
                                run.prefetch.b,
                                run.prefetch.l2,
                                run.prefetch.c};
        for (const Index field : fields) std::printf("%lld ", static_cast<long long>(field));
        std::puts("");
    }
}

template <int Rows, int Vectors>
static void record_panels(const TileRun& run) {
    print(run, Rows, Vectors * lanes);
}

template <int... Rows>
static void add_tiles(Kernels& kernels, std::integer_sequence<int, Rows...>) {
    for (auto& tiles : kernels.tiles) {
        ((tiles[0][Rows] = [](const TileRun& run) { print(run, Rows + 1, run.last_columns); }),
         ...);
    }
    kernels.tile_rows[0] = sizeof...(Rows);
}

int main(int, char** arguments) {
    tuned_plan plan;
    for (size_t i = 0; i < sizeof plan; ++i) {
        std::sscanf(arguments[1] + 2 * i, "%2hhx", reinterpret_cast<unsigned char*>(&plan) + i);
    }
    const Index m = std::atoi(arguments[2]), size = sizeof(Index);
    n = std::atoi(arguments[3]);
    k = std::atoi(arguments[4]);
    lanes = std::atoi(arguments[5]);
    a.resize(m * k);
    b.resize(k * n);
    c.resize(m * n);
    std::iota(a.begin(), a.end(), 0);

    Kernels kernels = {};
    kernels.size = size;
    kernels.lanes = lanes;
    kernels.group = 1;
    add_tiles(kernels, std::make_integer_sequence<int, most_tile_rows>{});
    kernels.panels[0] = {4, 2, record_panels<4, 2>};
    kernels.panels[1] = {30, 1, record_panels<30, 1>};
    kernels.panels[2] = {2, 1, record_panels<2, 1>};
    kernels.panel_count = 3;
    kernels.copy = [](Index rows, Index columns, const Matrix& from, const Matrix& to) {
        for (Index i = 0; i < rows * columns; ++i) {
            std::copy_n(from.at(i / columns, i % columns).data, sizeof(Index),
                        to.at(i / columns, i % columns).data);
        }
    };

    const auto matrix = [&](std::vector<Index>& x, Index columns) {
        return Matrix{reinterpret_cast<char*>(x.data()), columns * size, size};
    };
    const Route route = {&kernels, size, nullptr, nullptr, kernels.copy};
    Job job = {};
    job.route = &route;
    job.product = {m, n, k, matrix(a, k), matrix(b, n), matrix(c, n), {}};
    run_algorithm(choose_method(job, shape_of(route, job.product), plan, host), job.product);
}
