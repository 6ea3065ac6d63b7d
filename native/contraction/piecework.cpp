#include "contraction/piecework.h"

#include "algorithms/cut.h"
#include "runtime/openblas_hush.h"
#include "runtime/scratch.h"

namespace tuned {
namespace {

// Counts of true terms are joined by OR, so that no number of them wraps round to zero.
const Kernels& adder_for(const Setting& setting) {
    const tuned_isa isa = setting.machine.host.isa;
    if (setting.dtype == TUNED_BOOL) return *routes_of(isa).bits.kernels;
    return *setting.route().kernels;
}

// More than this could never be finished, but may still be started and interrupted.
Index bounded(double count) { return Index(std::min(count, double(unbounded))); }

}  // namespace

Deal deal_pieces(const Setting& setting, int threads, double kept, double summed, Index slab,
                 Index sums_bytes) {
    const Index parts = threads > 1 ? threads * Index(setting.machine.parts) : 1;
    Deal deal = {threads, std::min(bounded(kept), parts), sums_bytes ? slab : unbounded, 1};
    if (threads == 1 || sums_bytes == 0) return deal;
    if (!setting.is_in_order()) slab = std::min(slab, divide_up(bounded(summed), parts));
    const Index slabs = divide_up(bounded(summed), slab);
    const double room = std::min<double>(setting.own_room() * threads, scratch_limit / 4);
    const Index wave = std::min(slabs, Index(room) / sums_bytes / threads * threads);
    if (wave > 1 && 1.2 * busiest_share(slabs, threads) < busiest_share(kept, threads))
        deal = {threads, 1, slab, wave};
    return deal;
}

// One thread's table of addresses and its stages.
class Piecework::Bench {
   public:
    Bench(const Piecework& work, char* const* data)
        : work_(work),
          data_(data),
          table_bytes_(round_up(work.slots_ * sizeof(char*), cache_line)),
          memory_(table_bytes_ + work.input_bytes_[0] + work.input_bytes_[1]) {}

    char** table() const { return reinterpret_cast<char**>(memory_.data()); }

    // Into `sums`, or if that is null into the result itself.
    void add_up(Index kept, Span summed, char* sums, bool keep) {
        for (Index piece = summed.start; piece < summed.end(); ++piece, keep = true) {
            const Shaped& shape = work_.locate(kept, piece, data_, table());
            char* stage = memory_.data() + table_bytes_;
            for (size_t i = 0; i < shape.inputs.size(); stage += work_.input_bytes_[i++]) {
                const Shaped::Input& input = shape.inputs[i];
                char* const source = std::exchange(table()[input.member.slot], stage);
                if (held_[i] == source && held_shape_ == &shape) continue;
                held_[i] = source;
                input.copy.run(source, stage);
                if (input.member.is_conjugated) conjugate(stage, input.bytes, work_.stage_dtype_);
                checkpoint(input.bytes);
            }
            held_shape_ = &shape;
            if (sums) table()[work_.result_slot_] = sums;
            shape.body->run(table(), keep);
        }
    }

   private:
    const Piecework& work_;
    char* const* const data_;
    const Index table_bytes_;
    const Scratch memory_;
    const char* held_[2] = {};
    const Shaped* held_shape_ = nullptr;
};

Piecework::Piecework(const Setting& setting, std::vector<Cut> cuts, std::vector<Shaped> shapes,
                     int result_slot, const Deal& deal)
    : cuts_(std::move(cuts)),
      shapes_(std::move(shapes)),
      slots_(setting.slots),
      result_slot_(result_slot),
      deal_(deal),
      stage_dtype_(summed_as(setting.dtype)),
      adder_(adder_for(setting)),
      wake_(setting.machine.wake) {
    for (const Cut& cut : cuts_) {
        Index& count = cut.is_summed ? summed_ : kept_;
        count = bounded(double(count) * cut.count());
    }
    for (const Shaped& shape : shapes_) {
        sums_bytes_ = std::max(sums_bytes_, shape.sums_bytes);
        for (size_t i = 0; i < shape.inputs.size(); ++i)
            input_bytes_[i] = std::max(input_bytes_[i], shape.inputs[i].bytes);
    }
}

const Shaped& Piecework::locate(Index kept, Index summed, char* const* data, char** moved) const {
    std::copy_n(data, slots_, moved);
    size_t shape = 0;
    for (auto cut = cuts_.rbegin(); cut != cuts_.rend(); ++cut) {
        Index& rest = cut->is_summed ? summed : kept;
        const Index count = cut->count(), place = rest % count;
        rest /= count;
        for (const auto [slot, bytes] : cut->strides) moved[slot] += place * cut->piece * bytes;
        if (cut->is_ragged()) shape = 2 * shape + (place == count - 1);
    }
    return shapes_[shape];
}

void Piecework::sum_slabs(char* const* data, Index kept, int threads, char* sums, Index bytes,
                          bool keep) const {
    const Index slabs = divide_up(summed_, deal_.slab), wave = deal_.wave;
    // Threads must not write to one pair of cache lines.
    const Index apart = round_up(bytes, 2 * cache_line);
    const Scratch partial(wave * apart);
    for (Index first = 0; first < slabs; first += wave) {
        const Index count = std::min(wave, slabs - first);
        run_parts(threads, count, [&](Index i) {
            const Index slab = first + i;
            Bench(*this, data)
                .add_up(kept, block_at(slab * deal_.slab, deal_.slab, summed_),
                        slab == 0 ? sums : partial.data() + i * apart, slab == 0 && keep);
        });
        for (Index i = first == 0; i < count; ++i) {
            adder_.combine(bytes / adder_.size, partial.data() + i * apart, sums, sums,
                           {nullptr, nullptr, true});
        }
    }
}

void Piecework::run(char** data, bool keep) const {
    const int threads = threads_worth_waking(deal_.threads, nanoseconds * deal_.threads < wake_);
    std::optional<OpenBlasHush> hush;
    if (threads > 1) hush.emplace();
    run_parts(threads, deal_.parts, [&](Index part) {
        Bench bench(*this, data);
        const Scratch sums(sums_bytes_);
        const Span share = even_share(kept_, deal_.parts, part);
        for (Index kept = share.start; kept < share.end(); ++kept) {
            if (sums_bytes_ == 0) {
                bench.add_up(kept, {0, summed_}, nullptr, keep);
                continue;
            }
            const Shaped& shape = locate(kept, 0, data, bench.table());
            char* const result = bench.table()[result_slot_];
            if (keep) shape.load->run(result, sums.data());
            if (summed_ <= deal_.slab)
                bench.add_up(kept, {0, summed_}, sums.data(), keep);
            else
                sum_slabs(data, kept, deal_.wave > 1 ? threads : 1, sums.data(), shape.sums_bytes,
                          keep);
            shape.store->run(sums.data(), result);
        }
    });
}

void Piecework::describe(Index times, int threads, std::vector<tuned_step>& steps) const {
    shapes_[0].body->describe(bounded(double(times) * kept_ * summed_),
                              std::max(threads, deal_.threads), steps);
}

}  // namespace tuned
