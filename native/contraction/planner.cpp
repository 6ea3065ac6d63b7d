#include "contraction/planner.h"

#include "contraction/piecework.h"
#include "contraction/sequence.h"
#include "contraction/slicing.h"
#include "contraction/step.h"
#include "contraction/temporaries.h"

namespace tuned {
namespace {

constexpr Index pieces_in_slab = 16;
constexpr double most_slab_bytes = 1 << 20;  // a bigger result has few pieces to add

// Plans one sequence, which ends with `result`.
class Planner {
   public:
    Planner(Network network, int result, const Setting& setting, int ragged_cuts)
        : network_(std::move(network)),
          result_(result),
          setting_(setting),
          ragged_cuts_(ragged_cuts) {}

    TaskPointer plan() {
        add(result_);
        return std::move(sequence_);
    }

   private:
    Setting setting_for(int node) const {
        Setting setting = setting_;
        setting.may_keep &= node == result_;
        return setting;
    }

    // The node is laid out already.
    void add(int node) {
        const Setting setting = setting_for(node);
        const auto slicing =
            choose_slicing(network_, node, setting, ragged_cuts_ < most_ragged_cuts);
        add_factors(node, slicing ? only(slicing->index) : 0);
        sequence_->append(slicing ? in_pieces(node, *slicing, setting)
                                  : plan_step(network_.pair_for(node), setting),
                          node, node == result_ ? 0 : Index(network_.bytes(node)));
        release_factors(node);
        network_.nodes[node].is_ready = true;
    }

    // Computes beforehand what is the same for all pieces of `sliced`.
    void add_factors(int node, Indices sliced) {
        for (const int factor : network_.nodes[node].factors) {
            const Node& made = network_.nodes[factor];
            if (made.is_ready) continue;
            if (made.indices & sliced || network_.elements(made.indices) > network_.most_elements) {
                add_factors(factor, sliced);
            } else {
                lay_out_temporary(network_, factor, node, setting_for(factor));
                add(factor);
            }
        }
    }

    void release_factors(int node) {
        for (const int factor : network_.nodes[node].factors) {
            if (network_.nodes[factor].is_ready)
                sequence_->release(factor);
            else
                release_factors(factor);
        }
    }

    void add_strides(int node, int index, Cut& cut) const {
        for (const int factor : network_.nodes[node].factors) {
            const Node& made = network_.nodes[factor];
            if (!made.is_ready)
                add_strides(factor, index, cut);
            else if (made.indices & only(index))
                cut.strides.push_back({factor, made.strides[index]});
        }
    }

    // Has the pieces sum a node in a dense stage.
    void stage(Network& inner, int node, Shaped& shape) const {
        const Node& made = network_.nodes[node];
        const tuned_dtype held = inner.nodes[node].member.dtype = held_as(setting_.dtype);
        inner.lay_out(node, network_.order_of(node));
        Axes in, out;
        for (const int i : network_.list(made.indices)) {
            const Index here = inner.nodes[node].strides[i], there = made.strides[i];
            in.push_back({network_.sizes[i], {there, here, 0}});
            out.push_back({network_.sizes[i], {here, there, 0}});
        }
        shape.sums_bytes = Index(inner.bytes(node));
        shape.load.emplace(setting_.machine, in, made.member.dtype, held, true);
        shape.store.emplace(setting_.machine, out, held, made.member.dtype, false);
    }

    TaskPointer in_pieces(int node, Slicing slicing, const Setting& setting) const {
        const Node& made = network_.nodes[node];
        const int index = slicing.index;
        Cut cut = {network_.sizes[index], slicing.piece, !(made.indices & only(index)), {}};
        cut.strides.push_back({node, made.strides[index]});
        add_strides(node, index, cut);

        const tuned_dtype held = held_as(setting.dtype);
        const double bytes = network_.elements(made.indices) * size_of(held);
        const bool has_slabs = cut.is_summed && held == summed_as(held) && bytes <= most_slab_bytes;
        const double count = cut.count();
        const auto dealt_to = [&](int threads) {
            return deal_pieces(setting, threads, cut.is_summed ? 1 : count,
                               cut.is_summed ? count : 1, pieces_in_slab,
                               has_slabs ? Index(bytes) : 0);
        };
        Deal deal = dealt_to(setting.threads);
        // Threads that the pieces cannot keep busy are left to the steps.
        const double shared = cut.is_summed ? deal.wave : count;
        if (busiest_share(shared, setting.threads) * setting.threads > 1.35) deal = dealt_to(1);

        Setting within = setting;
        within.threads = deal.threads > 1 ? 1 : setting.threads;
        within.is_on_worker |= deal.threads > 1;
        within.may_keep |= cut.is_summed;
        within.repeats *= count;
        std::vector<Shaped> shapes;
        for (const Index length : {cut.piece, cut.size % cut.piece}) {
            if (length == 0) continue;
            Network inner = network_;
            inner.sizes[index] = length;
            Shaped& shape = shapes.emplace_back();
            if (has_slabs || (cut.is_summed && made.member.dtype != held))
                stage(inner, node, shape);
            shape.body =
                Planner(std::move(inner), node, within, ragged_cuts_ + cut.is_ragged()).plan();
            within.repeats = setting.repeats;
        }
        const double time = shapes[0].body->nanoseconds * count / deal.threads;
        auto work =
            std::make_unique<Piecework>(setting, std::vector{cut}, std::move(shapes), node, deal);
        work->nanoseconds = time;
        return work;
    }

    Network network_;
    const int result_;
    const Setting& setting_;
    const int ragged_cuts_;  // that enclose this sequence
    std::unique_ptr<Sequence> sequence_ = std::make_unique<Sequence>();
};

}  // namespace

TaskPointer plan_network(Network network, const Setting& setting) {
    const int result = network.result();
    if (network.is_one_step()) return plan_step(network.pair_for(result), setting);
    return Planner(std::move(network), result, setting, 0).plan();
}

}  // namespace tuned
