#include "runtime/interrupt.h"

#include <utility>

#include "runtime/arithmetic.h"

namespace tuned {
namespace {

// From some tens of microseconds in the fastest kernel to some tens of milliseconds in the slowest.
constexpr int64_t work_between_looks = int64_t{1} << 22;

// Asking takes the GIL, which a busy Python thread may keep for 5 ms.
constexpr auto time_between_questions = 200ms;

thread_local struct {
    int64_t work_left = work_between_looks;
    InterruptWatch* watch = nullptr;
    const std::atomic<bool>* stop = nullptr;
} current;

}  // namespace

void checkpoint(int64_t work) {
    if ((current.work_left -= work) < 0) checkpoint_now();
}

void checkpoint_now() {
    current.work_left = work_between_looks;
    if (current.stop && current.stop->load(std::memory_order_relaxed)) throw Interrupted();
    if (current.watch && current.watch->ask_if_due()) throw Interrupted();
}

InterruptWatch::InterruptWatch(int32_t (*interrupted)(void*), void* context)
    : interrupted_(interrupted), context_(context), outer_(std::exchange(current.watch, this)) {}

InterruptWatch::~InterruptWatch() { current.watch = outer_; }

bool InterruptWatch::ask_if_due() {
    if (!interrupted_) return false;
    const Clock::time_point now = Clock::now();
    if (due_ == Clock::time_point()) due_ = now + time_between_questions;
    if (now < due_) return false;

    // A signal handler's own products and arithmetic have nothing to do with this one.
    const InterruptWatch unwatched(nullptr, nullptr);
    const StopScope unstoppable(nullptr);
    const ArithmeticState arithmetic;
    const bool answer = interrupted_(context_) != 0;
    arithmetic.apply();
    due_ = Clock::now() + time_between_questions;
    return answer;
}

StopScope::StopScope(const std::atomic<bool>* stop) : outer_(std::exchange(current.stop, stop)) {}

StopScope::~StopScope() { current.stop = outer_; }

}  // namespace tuned
