#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <mutex>
#include <set>
#include <stdexcept>
#include <thread>
#include <utility>

#include "pool_support.h"
#include "stand_ins.h"

namespace {

// Runs one function on the caller and the other on a worker, at the same time.
template <class OnCaller, class OnWorker>
void side_by_side(OnCaller on_caller, OnWorker on_worker) {
    Meeting meeting(2);
    run_parts(2, 2, [&](int64_t part) {
        meeting.attend();
        part == 0 ? on_caller() : on_worker();
    });
}

void nothing() {}

// Unlike the C library's, a sanitizer's allocator stays locked in a child if another thread held
// it.
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
constexpr bool malloc_survives_fork = false;
#else
constexpr bool malloc_survives_fork = true;
#endif

void use_pool_in_child(bool may_allocate = true) {
    const pid_t child = fork();
    if (child == 0) {
        if (may_allocate) side_by_side(nothing, nothing);
        _exit(0);
    }
    expect_success(child);
}

}  // namespace

COMMAND(every_part_runs_once) {
    for (const int threads : {0, 1, 2, 3, 5, 8, 17, 64, 128, 5000}) {
        for (const int64_t count : {0, 1, 2, 3, 7, 64, 200, 40'001})
            expect_each_part_once(threads, count);
    }
}

COMMAND(no_part_is_lost_as_workers_fall_asleep) {
    for (int round = 0; round < 4000; ++round) {
        expect_each_part_once(3, 2 + round % 5);
        if (round % 8 == 0) std::this_thread::sleep_for(std::chrono::microseconds(round / 10));
    }
}

COMMAND(no_more_threads_than_asked_take_part) {
    expect_each_part_once(8, 64);
    std::mutex mutex;
    std::set<std::thread::id> seen;
    run_parts(3, 100, [&](int64_t) {
        std::this_thread::sleep_for(100us);
        const std::lock_guard lock(mutex);
        seen.insert(std::this_thread::get_id());
    });
    EXPECT(seen.size() <= 3);
}

COMMAND(a_repeated_job_gives_each_thread_the_same_parts) {
    const auto owners = [] {
        std::vector<std::thread::id> ids(128);
        Meeting meeting(128);
        run_parts(128, 128, [&](int64_t part) {
            ids[part] = std::this_thread::get_id();
            meeting.attend();
        });
        return ids;
    };
    const auto first = owners();
    EXPECT(first[0] == std::this_thread::get_id());
    EXPECT(owners() == first);
}

COMMAND(a_slow_cores_parts_are_taken_from_the_back) {
    Meeting meeting(2);
    std::vector<int64_t> order;
    std::atomic<bool> rest_done{false};
    run_parts(2, 8, [&](int64_t part) {
        if (part == 0 || part == 4) meeting.attend();
        if (part == 4) {
            while (!rest_done) std::this_thread::sleep_for(100us);
        } else {
            order.push_back(part);
            rest_done = order.size() == 7;
        }
    });
    EXPECT((order == std::vector<int64_t>{0, 1, 2, 3, 7, 6, 5}));
}

COMMAND(a_lone_short_product_wakes_nobody) {
    EXPECT(threads_worth_waking(4, true) == 1);
    bool used_threads = false;
    for (int call = 0; call < 100; ++call) used_threads |= threads_worth_waking(4, true) == 4;
    EXPECT(used_threads);
    std::this_thread::sleep_for(5ms);
    EXPECT(threads_worth_waking(4, false) == 4);
}

COMMAND(an_exception_on_any_thread_stops_the_others_and_reaches_the_caller) {
    const auto fail = [] { throw std::range_error(""); };
    EXPECT(throws<std::range_error>([&] { side_by_side(fail, work_forever); }));
    EXPECT(throws<std::range_error>([&] { side_by_side(work_forever, fail); }));
    EXPECT(throws<std::range_error>([&] { side_by_side(nothing, fail); }));
    EXPECT(throws<std::range_error>([&] { side_by_side(fail, fail); }));
    side_by_side(nothing, nothing);
}

COMMAND(a_job_inside_a_part_stays_on_its_thread) {
    const auto nest = [] {
        const auto outer = std::this_thread::get_id();
        run_parts(4, 20, [&](int64_t) {
            EXPECT(std::this_thread::get_id() == outer);
            std::this_thread::sleep_for(100us);
        });
    };
    side_by_side(nest, nest);
}

COMMAND(workers_round_as_the_caller_does) {
    volatile double one = 1, tiny = 1e-30;
    for (const int mode : {FE_UPWARD, FE_TONEAREST}) {
        std::fesetround(mode);
        side_by_side(nothing, [&] { EXPECT((one + tiny > 1) == (mode == FE_UPWARD)); });
    }
}

COMMAND(a_workers_flags_reach_the_caller_once) {
    volatile double huge = 1e300;
    std::feclearexcept(FE_ALL_EXCEPT);
    side_by_side(nothing, [&] { huge = huge * huge; });
    EXPECT(std::fetestexcept(FE_OVERFLOW | FE_INVALID | FE_UNDERFLOW) == FE_OVERFLOW);
    std::feclearexcept(FE_ALL_EXCEPT);
    side_by_side(nothing, nothing);
    EXPECT(!std::fetestexcept(FE_OVERFLOW));
}

COMMAND(an_interrupt_ends_a_job_whether_the_caller_works_or_waits) {
    const InterruptWatch watch(always, nullptr);
    EXPECT(throws<Interrupted>(work_forever));
    EXPECT(throws<Interrupted>([] { side_by_side(work_forever, work_forever); }));
    EXPECT(throws<Interrupted>([] { side_by_side(nothing, work_forever); }));
}

COMMAND(a_signal_handler_may_multiply_and_clear_the_flags) {
    const auto handler = [](void*) {
        std::feclearexcept(FE_ALL_EXCEPT);
        const InterruptWatch inner(always, nullptr);
        expect_each_part_once(2, 10);
        EXPECT(throws<Interrupted>(work_forever));
        return 1;
    };
    const InterruptWatch watch(handler, nullptr);
    volatile double huge = 1e300;
    huge = huge * huge;
    EXPECT(throws<Interrupted>([] { side_by_side(work_forever, work_forever); }));
    EXPECT(std::fetestexcept(FE_OVERFLOW));
}

COMMAND(two_hundred_callers_share_the_pool) {
    std::vector<std::thread> callers;
    for (int caller = 0; caller < 200; ++caller) {
        callers.emplace_back([caller] {
            for (int round = 0; round < 20; ++round) expect_each_part_once(2 + caller % 4, caller);
        });
    }
    for (std::thread& caller : callers) caller.join();
}

COMMAND(parent_and_child_both_have_workers_after_a_fork) {
    side_by_side(nothing, nothing);
    use_pool_in_child();
    side_by_side(nothing, nothing);
}

COMMAND(fork_while_another_thread_runs_jobs) {
    std::atomic<bool> stop{false};
    std::thread other([&] {
        while (!stop) expect_each_part_once(3, 50);
    });
    for (int round = 0; round < 20; ++round) use_pool_in_child(malloc_survives_fork);
    stop = true;
    other.join();
}

COMMAND(a_child_forked_inside_a_job_finishes_it) {
    pid_t child = -1;
    bool worker_done = false;
    side_by_side([&] { child = fork(); },
                 [&] {
                     std::this_thread::sleep_for(20ms);
                     worker_done = true;
                 });
    EXPECT(worker_done);
    side_by_side(nothing, nothing);
    if (child == 0) _exit(0);
    expect_success(child);
}

COMMAND(a_job_goes_on_with_the_threads_that_could_start) {
    threads_left_to_start = 5;
    Meeting meeting(6);
    run_parts(64, 6, [&](int64_t) { meeting.attend(); });
    expect_each_part_once(64, 500);
}

namespace {

// Stops the worker that it is called on where it looks for its next job, until the process ends.
thread_local bool is_frozen = false;
std::atomic<int> frozen{0};

int cpu_unless_frozen() {
    if (is_frozen) ++frozen;
    while (is_frozen) std::this_thread::sleep_for(1h);
    return 0;
}

void freeze(const std::set<int64_t>& seats, int threads) {
    cpu_of_this_thread = cpu_unless_frozen;
    Meeting meeting(threads);
    run_parts(threads, threads, [&](int64_t seat) {
        is_frozen = seats.count(seat);
        meeting.attend();
    });
    wait_until([&] { return frozen == static_cast<int>(seats.size()); });
}

}  // namespace

// Seat 16 should wake 17 to 31. Here nobody runs out of parts before all of those have begun.
COMMAND(a_worker_that_never_comes_has_its_waking_done_for_it) {
    freeze({16}, 64);
    std::atomic<int> missing{63};
    run_parts(64, 64 * 200, [&](int64_t part) {
        thread_local bool has_begun = false;
        if (!std::exchange(has_begun, true)) --missing;
        if (part < 2) return std::this_thread::sleep_for(1ms);
        wait_until([&] { return missing == 0; });
    });
}

// Once the 48 who are woken have begun, only the last of them goes on, to steal one part.
COMMAND(a_thief_wakes_those_whom_an_absent_worker_should) {
    freeze({16}, 64);
    std::atomic<int> begun{0};
    run_parts(64, 64, [&](int64_t part) {
        ++begun;
        wait_until([&] { return begun >= (part == 63 ? 48 : 64); });
    });
}

COMMAND(no_job_waits_for_absent_workers) {
    freeze({1, 4, 16, 20, 32, 48, 63}, 64);
    for (int round = 0; round < 50; ++round) expect_each_part_once(2 + 2 * round, 64 + round);
}

namespace {

// The most steps that a thread takes from one job to the same point of the next, at best. A thread
// that comes late for a job, or loses a race, takes a few more.
template <class RunJob>
int64_t steps_of_busiest_thread(int threads, RunJob run_job) {
    int64_t least = INT64_MAX;
    std::vector<int64_t> steps(threads);
    for (int round = 0; round < 8; ++round) {
        Meeting meeting(threads);
        run_job([&](int64_t place) {
            thread_local int64_t before = 0;
            steps[place] = steps_of_this_thread() - std::exchange(before, steps_of_this_thread());
            meeting.attend();
        });
        if (round > 2) least = std::min(least, *std::max_element(steps.begin(), steps.end()));
    }
    return least;
}

// From 4 threads to 512, each doubling may add this share of the steps that 4 take.
template <class Count>
void expect_logarithmic(double share, Count steps_with) {
    cpu_of_this_thread = [] { return 0; };
    const int64_t base = steps_with(4);
    EXPECT(base > 0);
    for (int doublings = 0; doublings <= 7; ++doublings) {
        const int64_t steps = doublings == 0 ? base : steps_with(4 << doublings);
        std::fprintf(stderr, "%d threads: %d steps\n", 4 << doublings, int(steps));
        EXPECT(steps <= base + base * share * (doublings + 1));
    }
}

}  // namespace

COMMAND(hiring_waking_and_finishing_take_logarithmic_steps) {
    expect_logarithmic(0.45, [](int threads) {
        return steps_of_busiest_thread(threads,
                                       [&](auto body) { run_parts(threads, threads, body); });
    });
}

COMMAND(teams_take_logarithmic_steps) {
    expect_logarithmic(0.45, [](int threads) {
        const int size = threads < 16 ? 2 : 4, teams = threads / size;
        return steps_of_busiest_thread(threads, [&](auto body) {
            run_teams(teams, size, teams, [&](int64_t team) {
                run_parts(size, size, [&](int64_t member) { body(team * size + member); });
            });
        });
    });
}

// All seats have one part but the last, whose thread is held up in the first of its two.
COMMAND(stealing_from_the_farthest_seat_takes_logarithmic_steps) {
    expect_logarithmic(1, [](int threads) {
        Meeting meeting(threads);
        std::atomic<int64_t> steps{0};
        int64_t before = 0;
        run_parts(threads, threads + 1, [&](int64_t part) {
            if (part == threads) {
                steps = steps_of_this_thread() - before;
                return;
            }
            meeting.attend();
            if (part == 0) {
                before = steps_of_this_thread();
            } else {
                wait_until([&] { return steps > 0; });
            }
        });
        return steps.load();
    });
}
