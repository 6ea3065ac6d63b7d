// Every coefficient's name, unit, range, meaning and defaults. Validation and the docs follow.
#include "dispatch/machine.h"

#include <array>
#include <cmath>
#include <cstring>

namespace tuned {
namespace {

constexpr tuned_finding searched = TUNED_SEARCHED, measured = TUNED_MEASURED, preset = TUNED_PRESET;

// In the order of Coefficients' fields.
// Each ends with: valid range; how it is found; defaults for the baseline, NEON, AVX2 and AVX-512
// kernels.
// clang-format off
constexpr tuned_coefficient table[] = {
    // The kernels
    {"multiply_add", "ns", "A floating-point multiply-add on one vector, among many independent ones.",
     0.01, 10,  measured,  {0.167, 0.167, 0.194, 0.135}},
    {"multiply_int32", "ns", "The same on 32-bit integers.",
     0.01, 10,  measured,  {0.399, 0.399, 0.212, 0.136}},
    {"multiply_int64", "ns", "The same on 64-bit integers.",
     0.01, 10,  measured,  {0.531, 0.531, 0.749, 0.156}},
    {"multiply_groups", "ns", "The same on lanes that each hold several narrow integers or bools.",
     0.01, 10,  measured,  {0.125, 0.125, 0.19, 0.0782}},
    {"latency", "ns", "A multiply-add that waits for the one before.",
     0.05, 20,  measured,  {0.719, 0.719, 1.51, 1.13}},
    {"load", "ns", "A load from L1, where loads alone set a tile's pace.",
     0.01, 10,  measured,  {0.176, 0.176, 0.222, 0.147}},
    {"load_drag", "ns", "What a load adds to a step even where multiply-adds set its pace.",
     0, 5,  measured,  {0.00341, 0.00341, 0.00285, 0.00069}},
    {"dot_load_near", "ns", "A dot kernel's load, while one of its operands stays in L1.",
     0.01, 10,  measured,  {0.133, 0.133, 0.321, 0.242}},
    {"dot_load_far", "ns", "A dot kernel's load, while both come from L2.",
     0.01, 10,  measured,  {0.202, 0.202, 0.358, 0.35}},
    {"dot_load_streamed", "ns", "A dot kernel's load, while one comes from L2 and the other from beyond.",
     0.01, 10,  searched,  {0.25, 0.25, 0.395, 0.55}},
    {"dot_straddle", "ns", "What such a load adds if its operand is not packed, and so straddles cache lines.",
     0, 5,  searched,  {0.01, 0.01, 0.0264, 0.06}},
    {"dot_crowded", "ns", "What it adds besides if neither operand has fewer than few_rows lines, and its own lie a multiple of four times set_stride apart.",
     0, 1,  searched,  {0, 0, 0.05, 0}},
    {"spread_gain", "ratio", "How much faster dot tiles read an operand from beyond L2 if their rows lie far apart.",
     1, 4,  searched,  {1.2, 1.2, 1.2, 1.2}},
    {"dot_sum", "ns", "One stage of summing a vector's lanes.",
     0.01, 10,  measured,  {0.169, 0.169, 0.2, 0.129}},
    {"tile_start", "ns", "Starting a tile.",
     0, 100,  measured,  {0.271, 0.271, 1.2, 1.02}},
    {"tile_write", "ns", "Updating one vector of the result.",
     0, 20,  measured,  {0.164, 0.164, 0.45, 0.234}},
    {"masked_edge", "ns", "What a partial vector adds to updating a row of the result.",
     0, 20,  measured,  {0.4, 0.4, 0.211, 0.0107}},
    {"block_start", "ns", "Starting a cache block.",
     0, 5000,  measured,  {72.9, 72.9, 170, 56.6}},
    {"stack_start", "ns", "Starting the kernels for a stack of small matrices.",
     0, 10000,  measured,  {100, 100, 280, 100}},
    {"held_start", "ns", "Starting one of its matrices, or a tile of one.",
     0, 100,  measured,  {0.45, 0.45, 0.45, 0.45}},
    {"held_write", "ns", "Writing one piece of a row of its results.",
     0, 20,  measured,  {0.0907, 0.0907, 0.232, 0.17}},
    {"held_copy", "ratio", "Transposing their B, with its many partial vectors, over packing as much.",
     0.25, 16,  measured,  {1.5, 1.5, 1.77, 1.5}},
    {"shuffle", "ns", "Taking lanes from one vector, where several very small matrices share each.",
     0.01, 20,  measured,  {0.261, 0.261, 0.09, 0.0774}},
    {"list_margin", "ratio", "How much quicker those kernels must seem than the tiles, to take a lone product from a cache.",
     0.5, 4,  searched,  {1.1, 1.1, 1, 1.1}},
    // Reading in place
    {"streamed", "ns", "What a vector of an unpacked B adds to a step if B outgrows L1 and few rows reuse it.",
     0, 5,  searched,  {0.02, 0.02, 0.09, 0.06}},
    {"paged", "ns", "What it adds besides if B's rows are a page or more apart, and in proportion if less.",
     0, 1,  searched,  {0, 0, 0.07, 0}},
    {"straddling", "ns", "What a vector of an unpacked B adds if many rows reuse it, and it fits L2.",
     0, 5,  searched,  {0.0046, 0.0046, 0.11, 0.0039}},
    {"held_straddling", "ns", "The same if it passes under few rows, in blocks so narrow that they stay in L1.",
     0, 5,  measured,  {0.0046, 0.0046, 0.0095, 0.0039}},
    {"spread", "ns", "The same if many rows reuse it, and it does not fit L2.",
     0, 5,  searched,  {0.05, 0.05, 0.0872, 0.04}},
    {"crowded", "ns", "The same if B's rows are a multiple of set_stride apart.",
     0, 5,  searched,  {0.0861, 0.0861, 0.15, 0.06}},
    {"strided", "ns", "What a transposed A adds to each step if it is not packed.",
     0, 5,  searched,  {0.0752, 0.0752, 0.142, 0.00697}},
    {"strided_crowded", "ns", "The least that a step takes if it reads either operand in place, a multiple of four times set_stride from the last.",
     0, 20,  searched,  {2.2, 2.2, 4.02, 2.2}},
    {"strided_far", "ns", "The first reading of a tile's step of such an A, if it outgrows L2.",
     0, 50,  searched,  {1.5, 1.5, 1.92, 1.5}},
    {"reread", "ns", "What an unpacked A that is not transposed adds to each step, if it outgrows L2 and several blocks of B pass it.",
     0, 0.4,  searched,  {0, 0, 0.075, 0}},
    {"set_stride", "bytes", "Rows a multiple of this apart fall in too few sets of a cache. Rounded down to a power of two.",
     64, 65536,  searched,  {1024, 1024, 1020, 1024}},
    {"ways", "rows", "So many such rows still stay in L1 together.",
     2, 128,  searched,  {8, 8, 7, 16}},
    // Packing
    {"copy_start", "ns", "Starting a copy.",
     0, 200,  measured,  {4.92, 4.92, 7.87, 4.84}},
    {"pack", "ns", "Copying a vector.",
     0.01, 20,  measured,  {0.339, 0.339, 0.883, 0.81}},
    {"transpose", "ns", "One stage of shuffles on a vector.",
     0.01, 10,  measured,  {0.0564, 0.0564, 0.14, 0.136}},
    {"far_transpose", "ratio", "Transposing a matrix that outgrows L2, over one that does not.",
     1, 8,  searched,  {1.45, 1.45, 1.71, 1.45}},
    {"scattered", "ns", "Copying a lone element.",
     0.01, 10,  measured,  {0.117, 0.117, 0.26, 0.11}},
    {"convert", "ns", "Converting an element to the kernels' type, or back.",
     0.001, 10,  measured,  {0.292, 0.292, 0.25, 0.0774}},
    {"delivery", "ratio", "Staging a transposed result and copying it out, over packing as much.",
     0.25, 16,  searched,  {3, 3, 3, 3}},
    // Memory
    {"mirror_rate", "GB/s", "Copying one triangle of a result to the other.",
     0.5, 500,  measured,  {26.1, 26.1, 17.8, 25}},
    {"l2_rate", "GB/s", "What one core reads from L2.",
     1, 2000,  measured,  {109, 109, 85.2, 140}},
    {"l3_rate", "GB/s", "What one core reads from the last-level cache.",
     1, 1000,  measured,  {152, 152, 54, 121}},
    {"memory_rate", "GB/s", "What one core reads from memory.",
     0.5, 500,  measured,  {34.4, 34.4, 23.9, 35.2}},
    {"sharing_rate", "GB/s", "What one core reads of panels that others have just packed.",
     0.5, 500,  measured,  {17, 17, 11, 16.8}},
    {"saturating_cores", "cores", "How many of one last-level cache's cores use up its way to memory.",
     1, 1024,  searched,  {16, 16, 16, 16}},
    {"stream_start", "ns", "Starting to read a row that does not follow the last in memory.",
     0, 500,  measured,  {0.0958, 0.0958, 0.02, 0.199}},
    {"l2_stall", "share", "Of reading from L2 and computing, how much of the shorter fails to overlap.",
     0, 1,  measured,  {0.0613, 0.0613, 0.0143, 0.0321}},
    {"l3_stall", "share", "The same from the last-level cache, if the next block is not prefetched.",
     0, 1,  measured,  {0.0231, 0.0231, 0.0435, 0.307}},
    {"memory_stall", "share", "The same from memory.",
     0, 1,  measured,  {0.763, 0.763, 0.664, 0.815}},
    {"prefetch_line", "ns", "Prefetching a line of the next block.",
     0, 10,  measured,  {0.177, 0.177, 0.388, 0.382}},
    // Threads
    {"hand_over", "ns", "Starting and collecting threads that are awake, for each doubling of their number.",
     100, 100000,  measured,  {2640, 2640, 3000, 2140}},
    {"shared_line", "ns", "A cache line of the result that two threads write.",
     0, 5000,  measured,  {15, 15, 30, 15}},
    {"contended_line", "ns", "The same if both keep that line in their caches, and update it again and again.",
     0, 5000,  searched,  {100, 100, 200, 100}},
    {"wake", "ns", "The shortest product that is worth waking a sleeping thread for.",
     0, 1e+07,  searched,  {60000, 60000, 60000, 60000}},
    {"part_time", "ns", "The least work that is worth a spare part.",
     100, 1e+08,  searched,  {64000, 64000, 128000, 64000}},
    {"parts", "parts", "The plan's parameter, where it is left out.",
     1, 64,  searched,  {4, 4, 8, 4}},
    // Blocks
    {"l1_share", "share", "Of L1, for a block.",
     0.05, 2,  searched,  {0.5, 0.5, 0.5, 0.5}},
    {"l2_share", "share", "Of L2, for a block.",
     0.05, 2,  searched,  {0.5, 0.5, 0.5, 0.5}},
    {"l3_share", "share", "Of the last-level cache, for the packed panels of all its cores.",
     0.02, 1,  searched,  {0.5, 0.5, 0.5, 0.5}},
    {"l2_reach", "ratio", "Operands up to this many times the size of L2 count as lying there.",
     0, 64,  searched,  {12, 12, 10, 2}},
    {"few_rows", "rows", "Up to this many rows, B is streamed once and not kept.",
     1, 1024,  searched,  {64, 64, 64, 64}},
    {"streamed_rows", "rows", "Up to this many, a big B is read in a few long streams, with no blocks. A complex row counts as two.",
     2, 32,  searched,  {8, 8, 14, 8}},
    {"least_depth", "steps", "The thinnest block of a streamed B.",
     8, 512,  searched,  {64, 64, 64, 64}},
    {"paged_depth", "steps", "The same for an operand that is read in place, if its steps lie about a page or more apart.",
     8, 512,  searched,  {64, 64, 32, 64}},
    {"shallow_blocks", "ratio", "How much bigger runs of tiles and prefetched blocks are if k is no longer than `streams`.",
     1, 16,  searched,  {4, 4, 4, 4}},
    {"staged_lines", "lines", "The side of a block of the result that repays packing an operand again.",
     16, 16384,  searched,  {1024, 1024, 1020, 1024}},
    // Prefetching
    {"prefetch_a", "steps", "The plan's parameter, where it is left out and the operands outgrow L2.",
     0, 256,  searched,  {0, 0, 0, 0}},
    {"prefetch_b", "steps", "Likewise.",
     0, 256,  searched,  {0, 0, 0, 0}},
    {"prefetch_l2", "steps", "Likewise.",
     0, 256,  searched,  {0, 0, 0, 0}},
    {"prefetch_c", "steps", "Likewise, where the result outgrows L2 and no lookahead fetches it.",
     0, 256,  searched,  {32, 32, 0, 32}},
    {"prefetch_next", "lines", "The plan's parameter, where it is left out and a lookahead pays.",
     1, 128,  searched,  {16, 16, 16, 16}},
    {"lead", "bytes", "The size of a block that is read once and prefetched. If too much is on its way, a CPU drops prefetches.",
     2048, 262144,  searched,  {12288, 12288, 12300, 12288}},
    {"prefetch_doubt", "share", "Of the time to compute, what prefetching must seem to save if the operands lie in a cache.",
     0, 2,  searched,  {0.7, 0.7, 0.7, 0.7}},
    {"fetching_depth", "steps", "A product whose k is shorter has no lookahead, if its result is bigger than its operands.",
     1, 64,  searched,  {1, 1, 9, 1}},
    {"lookahead_drag", "share", "Of the time to compute, how long reading cold operands at once may take before a lookahead is better.",
     0, 4,  searched,  {0.2, 0.2, 0.2, 0.2}},
    {"cold_load", "ns", "An operand whose loads take longer than this is taken to come from memory.",
     10, 200,  searched,  {55, 55, 55, 55}},
    {"prefetch_paired", "steps", "How far ahead a paired tile fetches B.",
     0, 256,  searched,  {8, 8, 8, 8}},
    {"stream_ahead", "bytes", "How far prefetching leads a sequential pass.",
     0, 65536,  searched,  {4096, 4096, 1024, 4096}},
    {"row_ahead", "bytes", "How far prefetching leads each of a few streams that are read side by side.",
     64, 16384,  searched,  {1024, 1024, 384, 1024}},
    {"stream_gap", "bytes", "How far apart such streams lie at most, if they fall in the same sets of L1. Some greater distances make reading three times slower.",
     4096, 16777216,  searched,  {131072, 131072, 131072, 131072}},
    {"dot_ahead", "bytes", "How far prefetching leads all the rows of a dot tile together, where they lie far apart.",
     256, 65536,  searched,  {8192, 8192, 4096, 8192}},
    {"stack_lead", "share", "Of L1, for what is prefetched of a stack of small matrices.",
     0, 1,  searched,  {0.25, 0.25, 0.2, 0.25}},
    {"stream_from", "ratio", "A stack of this many times the last-level cache's size may write past the caches.",
     0, 1024,  searched,  {1.5, 1.5, 1.5, 1.5}},
    {"least_streamed", "bytes", "For each row of A, how long B's rows must be to repay reading them in a few streams.",
     16, 65536,  searched,  {256, 256, 64, 256}},
    {"least_spread", "bytes", "How long A's rows must be to repay spreading them for one dot tile.",
     32, 8192,  searched,  {512, 512, 96, 512}},
    {"least_revisited", "bytes", "The same for several dot tiles that take turns on them.",
     64, 16384,  searched,  {1024, 1024, 384, 1024}},
    {"streams", "rows", "How many rows packing reads side by side.",
     4, 128,  searched,  {16, 16, 16, 16}},
    {"long_stream", "bytes", "Memory and the hardware's prefetching serve a row well if it is longer than this.",
     256, 1048576,  searched,  {4096, 4096, 4096, 4096}},
    // Contractions
    {"trial_time", "ns", "Weighing one way to compute a step of a contraction.",
     10, 100000,  preset,  {700, 700, 1100, 700}},
    {"tile_margin", "ratio", "Of the time of a step as one product that suits the tiles, what another way must seem to take to replace it.",
     0.1, 2,  preset,  {0.75, 0.75, 0.75, 0.75}},
    {"sweep_margin", "ratio", "How much quicker a product must seem than sweeps, for a step that reuses too little to suit the tiles.",
     0.5, 4,  preset,  {1.35, 1.35, 1.35, 1.35}},
    {"box_stall", "share", "Of fetching a box and copying or multiplying it, how much of the shorter fails to overlap.",
     0, 1,  preset,  {0.333, 0.333, 0.333, 0.333}},
    {"sweep_stall", "share", "The same for sweeps, which prefetch.",
     0, 1,  preset,  {0.2, 0.2, 0.2, 0.2}},
    {"stage_spill", "ratio", "How many more times an operand's copy is moved if its box outgrows L2.",
     0, 16,  preset,  {1.5, 1.5, 1.5, 1.5}},
    {"run_start", "ns", "Starting a run of a tensor that lies beyond L2, if nothing has prefetched it.",
     0, 500,  preset,  {13.75, 13.75, 20, 13.75}},
    {"l1_rate", "GB/s", "At which a box that fits L1 is read again.",
     1, 4000,  preset,  {218, 218, 170, 238}},
    {"l3_ceiling", "share", "Of `l2_rate`, the most at which a box is read from the last-level cache.",
     0.05, 1,  preset,  {0.75, 0.75, 0.75, 0.75}},
    {"pair_ahead", "bytes", "How far prefetching leads two operands from memory whose lines are multiplied and summed.",
     0, 65536,  preset,  {4096, 4096, 256, 4096}},
    // Fewer multiplications
    {"narrow_from", "size", "The plan's parameter, where it is left out, for 32-bit integers. For 64-bit ones it is as much less as they multiply more slowly.",
     1, 4096,  searched,  {48, 48, 40, 48}},
    {"strassen_cutoff", "size", "The plan's parameter, where it is left out.",
     16, 16384,  searched,  {1000, 1000, 512, 800}},
    {"strassen_depth", "levels", "The plan's parameter, where it is left out.",
     0, 3,  searched,  {2, 2, 2, 3}},
    {"paired", "eighths", "The plan's parameter, where it is left out, for floats on a CPU with separate adders.",
     0, 8,  searched,  {0, 0, 4, 5}},
    {"paired_from", "size", "The least size of every dimension at which pairing floats repays itself on one thread.",
     16, 16384,  searched,  {512, 512, 1280, 512}},
    {"paired_int32_from", "size", "The same for 32-bit integers.",
     16, 16384,  searched,  {1280, 1280, 1280, 1280}},
    {"paired_int64_from", "size", "The same for 64-bit integers.",
     16, 16384,  searched,  {448, 448, 24, 1280}},
    {"fast_depth", "ratio", "The depth of the fast methods' blocks of B over their width.",
     1, 64,  searched,  {14, 14, 14, 14}},
    {"copies_from", "size", "The least size at which pairing floats repays itself if their lines need scaling, or several threads survey them.",
     16, 16384,  searched,  {1280, 1280, 1280, 128}},
    {},
};
// clang-format on

using Values = std::array<double, std::size(table) - 1>;
static_assert(sizeof(Values) == sizeof(Coefficients));

Values values_of(const Coefficients& coefficients) {
    Values values;
    std::memcpy(values.data(), &coefficients, sizeof coefficients);
    return values;
}

Coefficients with_defaults(const Coefficients& given, tuned_isa isa) {
    Values values = values_of(given);
    for (size_t i = 0; i < values.size(); ++i) {
        if (std::isnan(values[i])) values[i] = table[i].defaults[isa];
    }
    return coefficients_from(values.data());
}

}  // namespace

Coefficients coefficients_from(const double* values) {
    Values none;
    if (!values) none.fill(NAN);
    Coefficients coefficients;
    std::memcpy(&coefficients, values ? values : none.data(), sizeof coefficients);
    return coefficients;
}

bool is_valid(const Coefficients& coefficients) {
    const Values values = values_of(coefficients);
    for (size_t i = 0; i < values.size(); ++i) {
        if (std::isless(values[i], table[i].low) || std::isgreater(values[i], table[i].high))
            return false;
    }
    return true;
}

Machine::Machine(const tuned_host& host, const Coefficients& given)
    : Coefficients(with_defaults(given, host.isa)), host(host) {}

}  // namespace tuned

const tuned_coefficient* tuned_coefficients() { return tuned::table; }
