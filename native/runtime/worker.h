// The pool's threads. A caller hires some, offers them a task, and lets them go.
#pragma once
#include <pthread.h>

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "runtime/clock.h"

namespace tuned {

// Two cache lines, because CPUs fetch them in pairs.
constexpr size_t unshared_bytes = 128;

struct PoolJob;

// One thread's place in a job. A job's seats form a ring.
struct Seat {
    std::atomic<uint64_t> parts{0};  // those not yet claimed: first << 32 | end
    Seat* next = nullptr;
    PoolJob* job = nullptr;
};

// Its seat and state share a cache line, so that one transfer hands a job over.
class alignas(unshared_bytes) Worker : public Seat {
   public:
    static constexpr int most = 1023;
    static constexpr auto stay_awake_time = 250us;  // after its last task

    // The worker of this number, started if need be. Null if it is busy or cannot be started.
    static Worker* hire(int number);

    // Whether a waiting thread of ours has lately had to give its core to another's work.
    static bool cores_are_contended(Clock::time_point now);

    // Ends the threads of all workers that nobody has hired. They start again when needed.
    static void retire_idle();

    // For a child process, which has none of its parent's threads.
    static void forget_all();

    // Has the thread call `task` with its seat, unless the offer is withdrawn first.
    void offer(void (*task)(Seat&));

    // Withdraws an offer that is still open, or else waits for the task. False if it still runs.
    bool finish_within(Clock::duration patience);

    // After finishing: lets others hire it.
    void release() { hired_.store(false, std::memory_order_release); }

   private:
    enum class State { idle, offered, working, retiring };

    bool start();
    void serve();
    void announce(State state);
    template <class Condition>
    bool await(Condition reached, Clock::duration patience);

    std::atomic<State> state_{State::idle};
    std::atomic<int> sleepers_{0};
    void (*task_)(Seat&) = nullptr;

    alignas(unshared_bytes) std::atomic<bool> hired_{false};
    bool started_ = false;
    unsigned offers_missed_ = 0;
    pthread_t thread_{};
    std::mutex mutex_;
    std::condition_variable changed_;
};

}  // namespace tuned
