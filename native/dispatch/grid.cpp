// Chooses how many threads a product gets, and how they are laid over its four dimensions.
#include <cmath>

#include "dispatch/choices.h"

namespace tuned {
namespace {

constexpr double least_gain = 0.9;       // that is worth taking other cores from the program
constexpr double most_imbalance = 1.05;  // that is not held against a cut
constexpr Index slab_unit = 32;          // entries of k: whole words of bits, and whole vectors

struct GridChoice {
    Ways threads;
    Index team_rows, team_columns;  // of those threads, how many share panels each way
    double time;
    double imbalance = 1;  // the busiest thread's multiply-adds over the mean

    Index team_size() const { return team_rows * team_columns; }
    Index count() const { return threads.stack * threads.depth * threads.rows * threads.columns; }

    // Where memory sets the pace, the model cannot tell an uneven cut from an even one.
    double rank() const { return time * std::max(1.0, imbalance / most_imbalance); }

    Split split() const {
        const Index most = std::max({threads.stack, threads.depth, threads.rows, threads.columns});
        return threads.stack == most     ? split_stack
               : threads.rows == most    ? split_m
               : threads.columns == most ? split_n
                                         : split_k;
    }
};

template <class Visit>
void for_each_divisor(Index number, const Visit& visit) {
    for (Index divisor = 1; divisor * divisor <= number; ++divisor) {
        if (number % divisor != 0) continue;
        visit(divisor);
        if (divisor * divisor != number) visit(number / divisor);
    }
}

class GridSearch {
   public:
    explicit GridSearch(const Draft& draft)
        : draft_(draft),
          machine_(draft.machine),
          shape_(draft.shape),
          schedule_(draft.schedule),
          entries_(shape_.k * shape_.kernels().group),
          row_tiles_(divide_up(shape_.m, schedule_.tiling.mr)),
          panels_(divide_up(shape_.n, schedule_.tiling.nr)),
          can_share_(is_blocked(schedule_.algorithm) && schedule_.run == 1),
          copies_a_(schedule_.copies_a()),
          copies_all_b_(schedule_.copies_b()),
          copies_b_(copies_all_b_ || schedule_.tiling.has_dot_edge),
          serial_(timed({{1, 1, 1, 1}, 1, 1, 0})) {}

    // Whether it would be over before a sleeping thread woke.
    bool is_short() const { return serial_.time < machine_.wake; }

    GridChoice best() {
        const int32_t work = draft_.plan.thread_work;
        const double microseconds = serial_.time / 1000;
        // Beyond this, handing over takes longer than any thread works.
        double most = std::ceil(serial_.time / machine_.hand_over);
        if (is_given(work)) most = work > 0 ? std::sqrt(2 * microseconds / work) : HUGE_VAL;
        const Index threads = Index(std::clamp<double>(most, 1, draft_.thread_limit));
        // A split that is given holds if it can, even with more partial results than there is room
        // for.
        for (const int attempt : {0, 1, 2}) {
            split_ = attempt < 2 ? draft_.plan.split : TUNED_LEFT_OUT;
            ignores_room_ = attempt == 1 && split_ == split_k;
            best_.time = HUGE_VAL;
            for (Index count = threads; count > 1; count = divide_up(count, 2)) {
                if (best_.time < HUGE_VAL &&
                    (is_given(work) || serial_.time / count > best_.rank()))
                    break;
                try_threads(count);
            }
            if (best_.time < HUGE_VAL)
                return is_given(work) || best_.time < least_gain * serial_.time ? best_ : serial_;
        }
        return serial_;
    }

    // The slab that gives each of these threads `each` of them, or more if they would be too long.
    Index slab_for(Index threads, Index each) const {
        if (draft_.order.is_fixed) return schedule_.slab;
        const Index slabs = round_up(divide_up(entries_, schedule_.slab), threads * each);
        return round_up(divide_up(entries_, slabs), slab_unit);
    }

    bool copies_a() const { return copies_a_; }
    bool copies_b() const { return copies_b_; }

   private:
    void try_threads(Index threads) {
        if (schedule_.path == TUNED_PATH_FAST) return try_result_cuts(1, 1, threads);
        const auto try_stack = [&](Index ways) {
            // No more than it takes to get through the stack in as many turns.
            try_result_cuts(divide_up(shape_.count, divide_up(shape_.count, ways)), 1,
                            threads / ways);
        };
        if (shape_.count < threads && threads % shape_.count != 0) try_stack(shape_.count);
        for_each_divisor(threads, [&](Index ways) {
            if (ways <= shape_.count) try_stack(ways);
            const bool has_room =
                ways * shape_.sums_bytes() <= schedule_.memory.partial || ignores_room_;
            if (ways > 1 && has_room && !schedule_.gathered &&
                divide_up(entries_, slab_for(ways, 1)) >= ways)
                try_result_cuts(1, ways, threads / ways);
        });
    }

    // The threads of one matrix or slab form as few teams as their caches allow.
    void try_result_cuts(Index stack, Index depth, Index threads) {
        if (threads > 1 && schedule_.gathered) return;
        const Index teams = divide_up(threads, machine_.cores_per_cache()), size = threads / teams;
        for_each_divisor(teams, [&](Index teams_down) {
            for_each_divisor(size, [&](Index team_rows) {
                const Index team_columns = size / team_rows;
                GridChoice candidate = {
                    {stack, depth, teams_down * team_rows, teams / teams_down * team_columns},
                    team_rows,
                    team_columns,
                    0};
                if (candidate.threads.rows > row_tiles_ || candidate.threads.columns > panels_ ||
                    candidate.count() == 1 || (is_given(split_) && candidate.split() != split_))
                    return;
                // Even a team that has nothing to share keeps those who pack the same panels apart.
                const bool shares = can_share_ && ((copies_a_ && candidate.threads.columns > 1) ||
                                                   (copies_b_ && candidate.threads.rows > 1));
                if (shares) consider(candidate);
                // If it is short or lies in L2, meeting may cost more than packing twice.
                candidate.team_rows = candidate.team_columns = 1;
                if (!shares || is_short() || machine_.is_near(shape_.bytes())) consider(candidate);
            });
        });
    }

    void consider(const GridChoice& candidate) {
        const GridChoice found = timed(candidate);
        // Cutting k also cuts a dot kernel's streams short, which the model hardly sees.
        const bool cuts_depth =
            schedule_.tiling.dots && found.threads.depth > 1 && best_.threads.depth == 1;
        if (cuts_depth ? is_clearly_less(found.rank(), best_.rank()) : found.rank() < best_.rank())
            best_ = found;
    }

    // The time of the busiest thread.
    GridChoice timed(GridChoice candidate) const {
        const Ways& ways = candidate.threads;
        // Like the rest of the model, this is for a product that is repeated.
        Blocking blocking = schedule_.blocking;
        blocking.mc = std::max(blocking.mc, schedule_.if_cached.mc);
        blocking.nc = std::max(blocking.nc, schedule_.if_cached.nc);
        const auto share = [&](Index length, Index tiles, Index tile, Index threads,
                               double coarseness) {
            if (!shape_.is_triangular || threads == 1)
                return std::min(length, divide_up(tiles, threads) * tile);
            return std::min(length, length / threads + Index(tile * coarseness));
        };
        // A triangle's shares are thinnest where they are longest, so a tile more weighs more.
        const Index m =
            share(shape_.m, row_tiles_, schedule_.tiling.mr, ways.rows, std::sqrt(ways.columns));
        const Index n = share(shape_.n, panels_, schedule_.tiling.nr, ways.columns, 1);
        const Index slab = ways.depth > 1 ? slab_for(ways.depth, 1) : entries_;
        const Index slabs = divide_up(entries_, slab), waves = divide_up(slabs, ways.depth);
        const Index k = divide_up(std::min(entries_, waves * slab), shape_.kernels().group);
        const double items = divide_up(shape_.count, ways.stack);
        const double of_m = double(m) / shape_.m, of_n = double(n) / shape_.n,
                     of_k = double(k) / shape_.k;

        candidate.imbalance = items * of_m * of_n * of_k * candidate.count() / shape_.count;

        // A thread that packs both operands by itself packs B again for each block of A.
        const bool packs_b_again = copies_a_ && candidate.team_size() == 1 && n > blocking.nc;
        const Computing& all = draft_.computing;
        const double blocks = double(divide_up(m, blocking.mc)) * divide_up(n, blocking.nc) *
                              divide_up(k, blocking.kc) / schedule_.run;
        // Each edge between two threads' shares cuts through cache lines, which move at each
        // update.
        const double updates = divide_up(k, std::min(blocking.kc, schedule_.tiling.chain));
        const double shared_lines = updates * ((ways.columns > 1 ? m : 0) + (ways.rows > 1));
        const double computing =
            blocks * machine_.block_start +
            shared_lines * (blocking.kept == Kept::c && updates > 1 ? machine_.contended_line
                                                                    : machine_.shared_line) +
            of_m * of_n * (all.tiles * of_k + all.delivery) +
            of_k * (all.pack_a * of_m / candidate.team_columns +
                    all.pack_b * of_n / candidate.team_rows *
                        (packs_b_again ? divide_up(m, blocking.mc) : 1));
        Traffic traffic = traffic_of(machine_, shape_, blocking, m, n, k);
        const double all_bytes = shape_.count * shape_.bytes();
        traffic = {items * traffic.bytes, items * traffic.streams, items * traffic.footprint,
                   all_bytes / divide_up(candidate.count(), machine_.cores_per_cache())};
        const Level level = level_of(machine_, traffic.footprint, all_bytes, candidate.count());
        // The kernels for stacks prefetch as they go, at a cost that their own times include.
        candidate.time =
            schedule_.gathered
                ? std::max(items * computing, time_to_finish(machine_, 0, traffic, level, false))
                : time_to_finish(machine_, items * computing, traffic, level,
                                 schedule_.tiling.burst > 0 && !schedule_.may_be_cold());

        const double hand_over = time_to_hand_over(machine_, candidate.count());
        if (ways.depth == 1) {
            candidate.time += hand_over;
        } else {
            const double bytes = shape_.sums_bytes() * (slabs - 1);
            const double adders =
                std::clamp<double>(bytes / schedule_.memory.pass, 1, candidate.count());
            candidate.time += items * (hand_over + 2 * bytes / adders / machine_.l3_rate +
                                       time_to_collect(bytes / adders) +
                                       time_to_hand_over(machine_, Index(adders)));
        }
        // Unless a thread owns whole strips of a triangle, mirroring it is a pass of its own.
        if (shape_.is_triangular && (ways.rows > 1 || ways.depth > 1 || candidate.team_size() > 1))
            candidate.time +=
                items * (hand_over + time_to_collect(shape_.sums_bytes() / candidate.count()));
        if (candidate.team_size() > 1)
            candidate.time += items * time_to_meet(candidate, m, n, k) -
                              time_to_hand_over(machine_, candidate.team_size());
        return candidate;
    }

    // Of what other cores have just written, the latest is still in their L2.
    double time_to_collect(double bytes) const {
        return std::min<double>(bytes, machine_.host.l2_bytes) / machine_.sharing_rate;
    }

    // What the shelf costs a thread with m by n by k of the work.
    double time_to_meet(const GridChoice& team, double m, double n, double k) const {
        const double a_lines = copies_a_ && team.team_columns > 1 ? m : 0;
        const double b_lines = !copies_b_ || team.team_rows == 1 ? 0
                               : copies_all_b_ ? n
                                               : shape_.n % shape_.kernels().lanes;
        const double line_bytes = k * shape_.kernels().size;
        const double shelved =
            (a_lines * team.team_rows + b_lines * team.team_columns) * line_bytes;
        const double rounds = std::floor(shelved / schedule_.memory.shelf) + 1;
        // A team meets after packing, unless that is too little to share, and after multiplying.
        const double meetings = rounds * (shelved < 2 * schedule_.memory.pass ? 1 : 2);
        return meetings * time_to_hand_over(machine_, team.team_size()) +
               rounds * time_to_collect((a_lines + b_lines) * line_bytes / rounds);
    }

    const Draft& draft_;
    const Machine& machine_;
    const Shape& shape_;
    const Schedule& schedule_;
    const Index entries_, row_tiles_, panels_;
    const bool can_share_, copies_a_, copies_all_b_, copies_b_;
    const GridChoice serial_;
    int32_t split_;
    bool ignores_room_;
    GridChoice best_ = {};
};

// Spare parts even out unequal cores. They cut a dimension that is cut already, where that packs
// nothing again and leaves each part a few blocks long. Returns how many each thread got.
Index add_spare_parts(const Draft& draft, const GridSearch& search, const GridChoice& chosen,
                      Index wanted) {
    const Shape& shape = draft.shape;
    const Blocking& blocking = draft.schedule.blocking;
    Grid& grid = draft.schedule.grid;
    const auto cut = [&](Index& ways, Index most) {
        const Index spare = std::clamp<Index>(most, 1, wanted);
        ways *= spare;
        return spare;
    };
    const bool in_teams = chosen.team_size() > 1;
    const Ways& threads = chosen.threads;
    if (threads.stack == chosen.count()) return cut(grid.boxes.stack, shape.count / threads.stack);
    if (threads.depth > 1 && !in_teams) {
        // Each slab costs a pass over the result.
        const double room = draft.schedule.memory.partial / draft.shape.sums_bytes();
        const double steps = draft.machine.staged_lines * 4;
        return cut(grid.boxes.depth, Index(std::min(room, shape.k / steps)) / threads.depth);
    }
    const bool cuts_rows =
        in_teams ? chosen.team_rows >= chosen.team_columns : threads.rows >= threads.columns;
    if (!in_teams && (cuts_rows ? search.copies_b() : search.copies_a())) return 1;
    if (!cuts_rows) {
        const Index least = std::max(blocking.nc, 4 * draft.schedule.tiling.nr);
        return cut(in_teams ? grid.part_columns : grid.boxes.columns,
                   shape.n / threads.columns / least);
    }
    // Each part fetches all of B again.
    const bool b_is_near =
        double(shape.n) * shape.k * shape.kernels().size <= draft.machine.l2_room();
    const Index least = 4 * (b_is_near ? draft.schedule.tiling.mr : Index(draft.machine.few_rows));
    return cut(in_teams ? grid.part_rows : grid.boxes.rows, shape.m / threads.rows / least);
}

}  // namespace

void choose_grid(Draft& draft) {
    Schedule& schedule = draft.schedule;
    GridSearch search(draft);
    const GridChoice chosen = search.best();
    const Ways& threads = chosen.threads;
    Grid& grid = schedule.grid;
    grid = {int(chosen.count() / chosen.team_size()),
            int(chosen.team_size()),
            threads,
            {threads.stack, threads.depth, threads.rows / chosen.team_rows,
             threads.columns / chosen.team_columns},
            chosen.team_rows,
            chosen.team_columns,
            chosen.split(),
            1};
    schedule.nanoseconds = chosen.time;
    schedule.is_short = search.is_short();
    if (chosen.count() == 1) return;

    const double most = given_or(draft.plan.parts, Index(draft.machine.parts));
    const Index wanted = Index(std::clamp(chosen.time / draft.machine.part_time, 1.0, most));
    grid.spare = add_spare_parts(draft, search, chosen, wanted);
    if (threads.depth == 1) return;
    schedule.slab = search.slab_for(threads.depth, grid.boxes.depth / threads.depth);
    // As many slabs at a time as there is room for, so that threads meet seldom.
    const Index slabs = divide_up(draft.shape.k * draft.shape.kernels().group, schedule.slab);
    const Index room = Index(schedule.memory.partial / (draft.shape.sums_bytes() + 2 * cache_line));
    grid.boxes.depth = std::min(slabs, std::max(room / threads.depth, Index{1}) * threads.depth);
}

}  // namespace tuned
