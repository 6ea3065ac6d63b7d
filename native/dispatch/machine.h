// All that a decision knows of the CPU: what the host reports, and the cost model's coefficients.
#pragma once
#include <algorithm>
#include <cmath>

#include "algorithms/product.h"
#include "kernels/kernels.h"
#include "tuned.h"

namespace tuned {

// machine.cpp gives each one's unit, range and meaning, in this order.
struct Coefficients {
    double multiply_add, multiply_int32, multiply_int64, multiply_groups, latency, load, load_drag,
        dot_load_near, dot_load_far, dot_load_streamed, dot_straddle, dot_crowded, spread_gain,
        dot_sum, tile_start, tile_write, masked_edge, block_start, stack_start, held_start,
        held_write, held_copy, shuffle, list_margin;
    double streamed, paged, straddling, held_straddling, spread, crowded, strided, strided_crowded,
        strided_far, reread, set_stride, ways;
    double copy_start, pack, transpose, far_transpose, scattered, convert, delivery;
    double mirror_rate, l2_rate, l3_rate, memory_rate, sharing_rate, saturating_cores, stream_start,
        l2_stall, l3_stall, memory_stall, prefetch_line;
    double hand_over, shared_line, contended_line, wake, part_time, parts;
    double l1_share, l2_share, l3_share, l2_reach, few_rows, streamed_rows, least_depth,
        paged_depth, shallow_blocks, staged_lines;
    double prefetch_a, prefetch_b, prefetch_l2, prefetch_c, prefetch_next, lead, prefetch_doubt,
        fetching_depth, lookahead_drag, cold_load, prefetch_paired, stream_ahead, row_ahead,
        stream_gap, dot_ahead, stack_lead, stream_from, least_streamed, least_spread,
        least_revisited, streams, long_stream;
    double trial_time, tile_margin, sweep_margin, box_stall, sweep_stall, stage_spill, run_start,
        l1_rate, l3_ceiling, pair_ahead;
    double narrow_from, strassen_cutoff, strassen_depth, paired, paired_from, paired_int32_from,
        paired_int64_from, fast_depth, copies_from;
};

// Takes an array as tuned_coefficients() describes it. Those that are left out stay NaN.
Coefficients coefficients_from(const double* values);

bool is_valid(const Coefficients& coefficients);

struct Machine : Coefficients {
    // Fills in the defaults of the host's instruction set.
    Machine(const tuned_host& host, const Coefficients& given);

    // The bytes of each cache that blocks may take.
    double l1_room() const { return l1_share * host.l1_bytes; }
    double l2_room() const { return l2_share * host.l2_bytes; }
    double l3_room() const { return l3_share * host.l3_bytes; }

    // Whether so much data is read as if it lay in L2.
    bool is_near(double bytes) const { return bytes <= near_bytes(); }
    double near_bytes() const { return l2_reach * host.l2_bytes; }

    Index cores_per_cache() const {
        return host.cores_per_cache > 0 ? host.cores_per_cache : 1 << 30;
    }
    // Whether rows so far apart fall in too few sets of a cache, or in `times` fewer still. One
    // element more, as in rows of 1025, moves them on too slowly to help.
    bool crowds(Index stride, int times = 1) const {
        Index period = Index{times} << std::ilogb(set_stride);
        do {
            const Index slack = std::min(period, page_bytes) / 128;
            if (stride + slack >= period && ((stride + slack) & (period - 1)) <= 2 * slack)
                return true;
        } while ((period *= 2) <= page_bytes);
        return false;
    }

    const tuned_host& host;
};

}  // namespace tuned
