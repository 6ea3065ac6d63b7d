// The axes along which a product repeats.
#pragma once
#include "algorithms/product.h"
#include "tuned.h"

namespace tuned {

struct Stack {
    tuned_axis axes[TUNED_MOST_AXES];  // outermost first; none has size 1
    int axis_count = 0;
    Index size = 1;  // matrices in all

    // The product, with each matrix's `next` set to step along the innermost axis.
    Product along_inner_axis(Product first) const {
        const tuned_axis& inner = axes[axis_count - 1];
        first.a.next = inner.a_stride;
        first.b.next = inner.b_stride;
        first.c.next = inner.c_stride;
        return first;
    }

    // Whether the operand with this stride is the same in every product.
    bool shares(int64_t tuned_axis::* stride) const {
        return std::all_of(axes, axes + axis_count,
                           [&](const tuned_axis& axis) { return axis.*stride == 0; });
    }

    template <class Visit>
    void for_each_product(const Product& first, const Visit& visit) const {
        for_each_run(first, {0, size}, 1, visit);
    }

    // Calls visit(run) for these matrices, in runs of at most `longest` along the innermost axis.
    template <class Visit>
    void for_each_run(const Product& first, Span items, Index longest, const Visit& visit) const {
        if (axis_count == 0) return visit(first);
        const tuned_axis& inner = axes[axis_count - 1];
        for (Index item = items.start, end = item + items.length; item < end;) {
            Product run = at(first, item);
            Index left = std::min(end - item, inner.size - item % inner.size);
            item += left;
            while (left > 0) {
                run.count = std::min(left, longest);
                left -= run.count;
                run.followed = left > 0;
                visit(run);
                run.is_preceded = true;
                for (Matrix* x : {&run.a, &run.b, &run.c}) x->data += run.count * x->next;
            }
        }
    }

    // Likewise, but calls visit(run, repeats), so that it can set up once for many short runs. A
    // run is repeated along the next axis, up to `most_repeated` matrices in all.
    template <class Visit>
    void for_each_repeated_run(const Product& first, Span items, Index longest, Index most_repeated,
                               const Visit& visit) const {
        const auto visit_once = [&](const Product& run) { visit(run, tuned_axis{1, 0, 0, 0}); };
        const Index length = axis_count > 1 ? axes[axis_count - 1].size : unbounded;
        if (length > std::min(longest, most_repeated / 2))
            return for_each_run(first, items, longest, visit_once);
        const Index start = std::min(round_up(items.start, length), items.end());
        const Index end = std::max(start, items.end() / length * length);
        for_each_run(first, {items.start, start - items.start}, longest, visit_once);
        for (Index item = start; item < end;) {
            tuned_axis repeats = axes[axis_count - 2];
            repeats.size = std::min(repeats.size - item / length % repeats.size,
                                    std::min(end - item, most_repeated) / length);
            Product run = at(first, item);
            run.count = length;
            visit(run, repeats);
            item += repeats.size * length;
        }
        for_each_run(first, {end, items.end() - end}, longest, visit_once);
    }

   private:
    Product at(const Product& first, Index item) const {
        Product run = along_inner_axis(first);
        for (Index axis = axis_count - 1; axis >= 0; item /= axes[axis--].size) {
            const Index index = item % axes[axis].size;
            run.a.data += index * axes[axis].a_stride;
            run.b.data += index * axes[axis].b_stride;
            run.c.data += index * axes[axis].c_stride;
        }
        return run;
    }
};

}  // namespace tuned
