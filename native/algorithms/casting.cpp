// A vector times a matrix that the kernel casts for itself.
#include "algorithms/algorithms.h"
#include "algorithms/convert.h"
#include "runtime/interrupt.h"

namespace tuned {

void multiply_casting(const Schedule& schedule, const Product& product) {
    const CastingWay& way = schedule.conversions.casting;
    const Index size = schedule.route->size, k = product.k;
    const bool copies = schedule.a().converts || !has_contiguous_rows(product.a, k, size);
    // The kernel may read a vector's worth before the first entry.
    const Scratch copy(copies ? cache_line + k * size : 0);
    for (Index item = 0; item < product.count; ++item) {
        Matrix vector = product.a.at(0, 0, item);
        if (copies) vector = convert(schedule.a(), vector, 1, 1, k, copy.data() + cache_line);
        for (Index j = 0; j < product.n; j += way.strip) {
            const Index lines = std::min(way.strip, product.n - j);
            way.kernel({product.b.at(0, j, item).data, vector.data, product.c.at(0, j, item).data,
                        lines, k, way.stride, schedule.tiling.chain, way.ahead, product.update,
                        way.spreads});
            checkpoint(lines * k * schedule.route->kernels->lanes);
        }
    }
}

}  // namespace tuned
