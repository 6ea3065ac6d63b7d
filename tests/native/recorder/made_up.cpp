#include "made_up.h"

#include <cstring>
#include <utility>

#include "algorithms/driver.h"
#include "algorithms/strassen.h"
#include "kernels/fast_contract.h"
#include "runtime/pool.h"

using namespace tuned;

void (*on_tile)(const TileRun&, Index, Index);
void (*on_pass)(const char*, Index) = [](const char*, Index) {};
Copy on_copy;
int current_thread = 0;
bool is_parallel = false;

namespace {

Kernels kernels;
FastKernels fast;
Route route;

void copy_each_panel(Index rows, Index width, Index panels, const Matrix& from, const Matrix& to) {
    for (Index i = 0; i < panels; ++i)
        on_copy(rows, width / to.column, from.at(0, i * width / to.column), to.at(0, 0, i));
}
int spare_threads = 1 << 20;  // that the current thread may lead

// As the real pool deals parts before any is stolen.
void deal(int leaders, int each, int64_t count, void (*body)(const void*, int64_t),
          const void* context) {
    const int first = current_thread, spare = spare_threads;
    const bool was_parallel = is_parallel;
    const int64_t used = std::min<int64_t>(leaders, count);
    for (int64_t leader = 0; leader < used; ++leader) {
        if (used > 1) {
            current_thread = int(first + leader * each);
            spare_threads = each;
            is_parallel = true;
        }
        for (int64_t part = count * leader / used; part < count * (leader + 1) / used; ++part)
            body(context, part);
    }
    current_thread = first;
    spare_threads = spare;
    is_parallel = was_parallel;
}

template <int Rows, int Vectors>
void tile(const TileRun& run) {
    on_tile(run, Rows, (Vectors - 1) * kernels.lanes + run.last_columns);
}

template <int Rows, int Vectors>
void tall(const TileRun& run) {
    on_tile(run, Rows, Vectors * kernels.lanes);
}

template <int Rows, int Columns>
void dots(const TileRun& run) {
    on_tile(run, Rows, Columns);
}

template <int... Shapes>
void add_tiles(std::integer_sequence<int, Shapes...>) {
    for (auto& tiles : kernels.tiles)
        ((tiles[Shapes / 8][Shapes % 8] = tile<Shapes % 8 + 1, Shapes / 8 + 1>), ...);
}

template <int... Shapes>
void add_dots(std::integer_sequence<int, Shapes...>) {
    ((kernels.dots[Shapes / 8][Shapes % 8] = dots<Shapes / 8 + 1, Shapes % 8 + 1>), ...);
}

}  // namespace

void make_up_kernels(Index lanes) {
    kernels.size = 8;
    kernels.lanes = lanes;
    kernels.group = kernels.components = 1;
    kernels.rounds = true;
    add_tiles(std::make_integer_sequence<int, 32>{});
    add_dots(std::make_integer_sequence<int, 40>{});
    std::memcpy(kernels.tile_rows, std::begin({8, 8, 8, 6}), sizeof kernels.tile_rows);
    std::memcpy(kernels.dot_columns, std::begin({8, 5, 5, 5, 5}), sizeof kernels.dot_columns);
    kernels.tall[0] = {30, 1, tall<30, 1>};
    kernels.copy = on_copy;
    kernels.combine = [](Index length, const char* x, const char*, char*, const Update&) {
        on_pass(x, length);
    };
    const auto paired_tile = [](const PairedRun& paired) {
        TileRun run = {};
        run.count = 1;
        run.depth = paired.depth;
        on_tile(run, 8, 3 * kernels.lanes);
    };
    fast.tiles[fast.tile_count++] = {8, 3, 0, 0, 2, 1, paired_tile};
    fast.sum_blocks = [](const SumRun& run) {
        for (int t = 0; t < run.count; ++t) on_pass(run.terms[t].first, run.rows * run.columns);
    };
    fast.stream_sum = [](Index, const TwoTerms&, char*) {};
    fast.end_streams = [] {};
    kernels.fast = &fast;
    route = {&kernels, kernels.size, nullptr, nullptr, on_copy, copy_each_panel};
}

Schedule run(const tuned_call& call, const tuned_plan& plan, const tuned_host& host) {
    const Schedule schedule =
        decide(call, plan, Machine(host, coefficients_from(nullptr)), nullptr);
    Work work(call);
    turn(work, schedule);
    if (schedule.path == TUNED_PATH_FAST) {
        multiply_strassen<double>(schedule, Source::a_of(schedule, work.product),
                                  Source::b_of(schedule, work.product), work.product, {1, 1, 1});
    } else {
        multiply_in_teams(schedule, work.stack, work.product);
    }
    return schedule;
}

namespace tuned {

const Route& plain_route(tuned_dtype, tuned_mode, tuned_isa) { return route; }
const Route& route_for(tuned_dtype, tuned_mode, const tuned_host&, Index, const OperandWidths*) {
    return route;
}

Scratch::Scratch(int64_t bytes) : data_(new char[bytes]) {}
Scratch::~Scratch() { delete[] data_; }

void checkpoint(int64_t) {}

void run_parts(int threads, int64_t count, void (*body)(const void*, int64_t),
               const void* context) {
    deal(std::min(threads, spare_threads), 1, count, body, context);
}

void run_teams(int teams, int size, int64_t count, void (*body)(const void*, int64_t),
               const void* context) {
    deal(teams, size, count, body, context);
}

}  // namespace tuned

int main(int, char** arguments) {
    (std::strcmp(arguments[1], "tiles") == 0 ? print_tiles : print_counts)(arguments + 2);
}
