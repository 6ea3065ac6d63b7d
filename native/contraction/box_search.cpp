#include "contraction/box_search.h"

#include "contraction/staging.h"
#include "dispatch/cost.h"

namespace tuned {
namespace {

constexpr int finalists = 3, most_free_trials = 30;

class BoxSearch {
   public:
    BoxSearch(const Pair& pair, const Setting& setting, Headroom& headroom, double time_to_beat)
        : pair_(pair),
          setting_(setting),
          machine_(setting.machine),
          headroom_(headroom),
          boxes_(pair, setting),
          has_two_sides_(has_two_sides(pair)),
          least_(time_to_beat) {}

    TaskPointer best() {
        std::vector<Lengths> ladder = boxes_.ladder();
        // With one side, bigger boxes save nothing, and loops may pass over a box several times.
        const Lengths near = first_within_l2(ladder);
        if (!has_two_sides_)
            ladder.erase(ladder.begin(), std::find(ladder.begin(), ladder.end(), near));
        const Lengths& likely = has_two_sides_ ? boxes_.lightest(ladder) : near;
        std::vector<Trial> trials;
        for (const Method& method : methods_for(pair_, setting_)) {
            if (!has_time(0.2)) break;
            trials.push_back(tried(method, method.sweeps ? near : likely));
            if (trials.back().is_too_deep) trials.back() = tried(method, ladder.back());
        }
        sort_by(trials, [](const Trial& trial) { return trial.rank; });
        trials.resize(std::min<size_t>(trials.size(), finalists));
        for (const Trial& finalist : trials) {
            for (size_t i = 0; i < ladder.size() && finalist.rank < HUGE_VAL && has_time(0.4); ++i)
                tried(finalist.method, ladder[i]);
        }
        return best_ ? built(*best_) : nullptr;
    }

   private:
    struct Trial {
        Method method;
        Lengths box;
        Deal deal;
        double time = HUGE_VAL;
        double rank = HUGE_VAL;    // the time if threads shared it evenly
        bool is_too_deep = false;  // whether a smaller box might have short enough sums
    };

    // The search may take a `share` of what it could save. Where tiles reuse both operands, they
    // are so far ahead of a plain loop that it can afford more.
    bool has_time(double share) const {
        if (!has_two_sides_) return headroom_.could_save(least_, trials_ / share);
        const double plain_loop = volume_of(pair_.axes) * machine_.load * setting_.repeats;
        return trials_ < std::min<double>(plain_loop / machine_.trial_time, most_free_trials) ||
               headroom_.could_save(least_, trials_ / share / 2);
    }

    const Lengths& first_within_l2(const std::vector<Lengths>& ladder) const {
        for (const Lengths& box : ladder) {
            if (boxes_.weigh(box).footprint <= machine_.l2_room()) return box;
        }
        return ladder.back();
    }

    Setting box_setting(bool may_keep) const {
        Setting setting = setting_;
        setting.threads = 1;
        setting.may_keep = may_keep;
        return setting;
    }

    Trial tried(const Method& method, const Lengths& box) {
        trials_ += method.sweeps ? 1 : trials_in_a_product;
        Trial trial = {method, box, {}};
        double updates;
        const Shaped shape = shape_box(pair_, box_setting(false), method, box, updates);
        if (!shape.body) return trial;
        const Boxes::Weight weight = boxes_.weigh(box);
        const Index slab = setting_.is_in_order() ? 1
                           : updates == 0         ? unbounded
                                                  : Index(std::ceil(updates_in_slab / updates));
        // Long sums need slabs, which a product makes for itself within a box.
        if (weight.summed > slab && shape.sums_bytes == 0) return trial;
        trial.is_too_deep = method.sweeps && updates > most_sweep_updates;
        if (trial.is_too_deep) return trial;

        // Ragged boxes are smaller than this one.
        double share = 1;
        for (size_t i = 0; i < box.size(); ++i)
            share *= double(pair_.axes[i].size) / round_up(pair_.axes[i].size, box[i]);
        double staging = 0, in_place = 0;
        auto input = shape.inputs.begin();
        for (const Role role : all_roles) {
            if (method.stages[role] == Stage::none) {
                in_place += weight.traffic[role];
                continue;
            }
            const BoxCopy& copy = role == role_c ? *shape.store : input->copy;
            const Index bytes = role == role_c ? shape.sums_bytes : input++->bytes;
            const double copies = share * weight.visits[role];
            // A stage that outgrows L2 is written back and fetched again.
            const double passes = weight.footprint <= machine_.host.l2_bytes
                                      ? 0.5
                                      : machine_.stage_spill * (role == role_c ? 2 : 1);
            const bool is_far = pair_.members[role].bytes > machine_.l3_room();
            staging += overlapped(weight.traffic[role], copies * copy.nanoseconds(),
                                  is_far ? machine_.memory_stall : machine_.box_stall) +
                       copies * passes * bytes / boxes_.rate_for(weight.footprint);
        }
        const double computing = share * weight.count() * shape.body->nanoseconds;
        const double doubt = method.sweeps || has_two_sides_ ? 1 : machine_.sweep_margin;
        const double stall = method.sweeps ? machine_.sweep_stall : machine_.box_stall;
        const double serial =
            staging + doubt * overlapped(computing, in_place, stall) + weight.overhead / 2;

        const double worth = std::min(serial / machine_.hand_over / 4, weight.count());
        const int threads = int(std::clamp<double>(worth, 1, setting_.threads));
        trial.deal =
            deal_pieces(setting_, threads, weight.kept, weight.summed, slab, shape.sums_bytes);
        const bool shares_sums = trial.deal.wave > 1;
        const double slabs = std::ceil(weight.summed / trial.deal.slab);
        const double adding = weight.kept * (slabs - 1) * 3 * shape.sums_bytes / machine_.l2_rate;
        const double meeting = threads > 1 ? time_to_hand_over(machine_, threads) : 0;
        trial.time = shares_sums
                         ? serial * busiest_share(slabs, threads) + adding + weight.kept * meeting
                         : (serial + adding) * busiest_share(weight.kept, threads) + meeting;
        trial.rank = serial + adding;
        if (trial.time < least_) {
            least_ = trial.time;
            best_ = trial;
        }
        return trial;
    }

    TaskPointer built(const Trial& trial) const {
        std::vector<Cut> cuts;
        std::vector<Lengths> boxes = {trial.box};
        bool may_keep = setting_.may_keep;
        for (size_t i = 0; i < trial.box.size(); ++i) {
            const Axis& axis = pair_.axes[i];
            if (trial.box[i] == axis.size) continue;
            Cut& cut = cuts.emplace_back(Cut{axis.size, trial.box[i], axis.is_summed(), {}});
            for (const Role role : all_roles)
                cut.strides.push_back({pair_.members[role].slot, axis.strides[role]});
            may_keep |= cut.is_summed;
            for (size_t count = cut.is_ragged() ? boxes.size() : 0, j = 0; j < count; ++j) {
                boxes.push_back(Lengths(boxes[j]));
                boxes.back()[i] = cut.size % cut.piece;
            }
        }
        std::vector<Shaped> shapes;
        for (const Lengths& box : boxes) {
            double updates;
            shapes.push_back(shape_box(pair_, box_setting(may_keep), trial.method, box, updates));
        }
        if (cuts.empty() && shapes[0].inputs.empty() && shapes[0].sums_bytes == 0)
            return std::move(shapes[0].body);
        auto work = std::make_unique<Piecework>(setting_, std::move(cuts), std::move(shapes),
                                                pair_.members[role_c].slot, trial.deal);
        work->nanoseconds = trial.time;
        return work;
    }

    const Pair& pair_;
    const Setting& setting_;
    const Machine& machine_;
    Headroom& headroom_;
    const Boxes boxes_;
    const bool has_two_sides_;
    std::optional<Trial> best_;
    double least_;
    int trials_ = 0;
};

}  // namespace

TaskPointer search_boxes(const Pair& pair, const Setting& setting, Headroom& headroom,
                         double time_to_beat) {
    return BoxSearch(pair, setting, headroom, time_to_beat).best();
}

}  // namespace tuned
