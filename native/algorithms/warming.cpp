#include "algorithms/warming.h"

#include <utility>

namespace tuned {
namespace {

// These are real loads, as a CPU drops most of a burst of prefetches.
void read_bytes(const volatile char* data, Index bytes) {
#pragma GCC unroll 4
    for (Index at = 0; at < bytes; at += cache_line) data[at];
    data[bytes - 1];
}

void read_matrices(Matrix x, Index count, Index rows, Index columns, const Conversion& conversion,
                   Index most_bytes) {
    const Index size = conversion.size;
    if (x.next == 0) count = 1;
    if (conversion.is_woven || double(count) * rows * columns * size > most_bytes) return;
    if (x.column != size || columns == 1) {
        x = x.transposed();
        std::swap(rows, columns);
    }
    // The hardware follows short rows with gaps by itself.
    const bool has_short_rows =
        rows > 1 && x.row != columns * size && columns * size < 2 * cache_line;
    if (x.column != size || has_short_rows) return;
    for_each_line(x, count, rows, columns,
                  [&](const char* data, Index length, Index) { read_bytes(data, length * size); });
}

}  // namespace

void warm_up(const Schedule& schedule, const Product& box) {
    Index m = box.m, n = box.n, k = box.k;
    if (schedule.tiling.burst > 0) {
        if (box.is_preceded) return;
        const Blocking& blocking = schedule.blocking;
        m = std::min(m, blocking.mc);
        n = std::min(n, blocking.nc);
        k = std::min(k, blocking.kc * schedule.tiling.kernels->group);
    }
    read_matrices(box.a, box.count, m, k, schedule.a(), schedule.memory.prefetched);
    read_matrices(box.b, box.count, k, n, schedule.b(), schedule.memory.prefetched);
}

}  // namespace tuned
