#include "runtime/worker.h"

#include <new>
#include <thread>

#include "runtime/cpu.h"
#include "runtime/system/system.h"

namespace tuned {
namespace {

// A waiting thread first keeps its core, to catch products that come back to back. Then it offers
// the core to any other thread, such as a BLAS's, while staying awake. Then it sleeps.
constexpr auto keep_core_time = 10us;

// Linux may queue a worker behind its caller, above all a new one, and then take 10 ms or more to
// separate them. So a worker is moved when it starts, and when it misses this many offers in a row.
constexpr unsigned misses_before_moving = 8;

// A yield that takes this long gave the core to a thread with real work, such as a BLAS's.
constexpr auto displaced_time = 10us;
constexpr auto contention_remembered = 5ms;
std::atomic<Clock::time_point> contended_until{Clock::time_point()};

void offer_core() {
    const Clock::time_point before = Clock::now();
    std::this_thread::yield();
    const Clock::time_point after = Clock::now();
    if (after - before > displaced_time) contended_until = after + contention_remembered;
}

constexpr auto pause_after_refusal = 1s;

// Workers are never destroyed, so that nothing at exit waits for one or frees what it uses.
std::atomic<Worker*> workers[Worker::most];

std::atomic<Clock::time_point> next_start{Clock::time_point()};

Worker* find_or_create(std::atomic<Worker*>& slot) {
    Worker* worker = slot.load(std::memory_order_acquire);
    if (worker) return worker;
    Worker* created = new (std::nothrow) Worker;
    if (slot.compare_exchange_strong(worker, created)) return created;
    delete created;
    return worker;
}

}  // namespace

Worker* Worker::hire(int number) {
    Worker* worker = find_or_create(workers[number]);
    if (!worker || worker->hired_.exchange(true, std::memory_order_acquire)) return nullptr;
    if (worker->started_ || worker->start()) return worker;
    worker->release();
    return nullptr;
}

bool Worker::cores_are_contended(Clock::time_point now) { return now < contended_until.load(); }

void Worker::retire_idle() {
    for (Worker* worker : workers) {
        if (!worker || worker->hired_.exchange(true, std::memory_order_acquire)) continue;
        if (worker->started_) {
            worker->announce(State::retiring);
            pthread_join(worker->thread_, nullptr);
            worker->state_ = State::idle;
            worker->started_ = false;
        }
        worker->release();
    }
}

void Worker::forget_all() {
    for (auto& slot : workers) slot.store(nullptr, std::memory_order_relaxed);
}

void Worker::offer(void (*task)(Seat&)) {
    task_ = task;
    announce(State::offered);
}

bool Worker::finish_within(Clock::duration patience) {
    State seen = state_.load();
    if (seen == State::offered && state_.compare_exchange_strong(seen, State::idle)) {
        if (++offers_missed_ % misses_before_moving == 0) system::move_elsewhere(thread_);
        return true;
    }
    offers_missed_ = 0;
    return await([this] { return state_.load() == State::idle; }, patience);
}

bool Worker::start() {
    const Clock::time_point now = Clock::now();
    if (now < next_start.load()) return false;
    const auto run = [](void* worker) -> void* {
        static_cast<Worker*>(worker)->serve();
        return nullptr;
    };
    started_ = system::start_thread(thread_, run, this);
    if (started_) {
        system::move_elsewhere(thread_);
    } else {
        next_start = now + pause_after_refusal;
    }
    return started_;
}

void Worker::serve() {
    system::name_this_thread("tuned-gemm");
    for (;;) {
        await([this] { return state_.load() != State::idle; }, 24h);
        State seen = State::offered;
        if (state_.compare_exchange_strong(seen, State::working)) {
            task_(*this);
            announce(State::idle);
        } else if (seen == State::retiring) {
            return;
        }
    }
}

// Sequential consistency means that either this sees the sleeper, or the sleeper sees the state.
void Worker::announce(State state) {
    state_.store(state);
    if (sleepers_.load() == 0) return;
    mutex_.lock();  // waits for a thread that has looked at the state but does not sleep yet
    mutex_.unlock();
    changed_.notify_all();
}

template <class Condition>
bool Worker::await(Condition reached, Clock::duration patience) {
    if (reached()) return true;
    const Clock::time_point start = Clock::now();
    for (Clock::duration waited{}; waited < stay_awake_time; waited = Clock::now() - start) {
        if (waited > keep_core_time) offer_core();
        for (int look = 0; look < 16; ++look) {
            if (reached()) return true;
            relax_core();
        }
    }
    std::unique_lock lock(mutex_);
    ++sleepers_;
    // Even for an offer that was withdrawn meanwhile, a woken worker spins again: more may follow.
    if (!reached()) changed_.wait_for(lock, patience);
    --sleepers_;
    return reached();
}

}  // namespace tuned
