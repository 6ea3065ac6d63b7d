#include "binding/launch.h"

#include <pthread.h>

#include <atomic>
#include <cfenv>

#include "runtime/arithmetic.h"

namespace tuned::binding {
namespace {

// Fewer multiply-adds than this take microseconds, and getting the GIL back from another thread
// can take milliseconds.
constexpr double work_worth_releasing_gil = 1 << 16;
constexpr int reported_flags = FE_INVALID | FE_OVERFLOW | FE_UNDERFLOW;

std::atomic<unsigned long> main_thread;

void become_main_thread() { main_thread = PyThread_get_thread_ident(); }

double work_of(const tuned_call& call) {
    double work =
        static_cast<double>(call.m) * static_cast<double>(call.n) * static_cast<double>(call.k + 1);
    for (int i = 0; i < call.axis_count; ++i) work *= static_cast<double>(call.axes[i].size);
    return work;
}

int32_t run_signal_handlers(void* thread_state) {
    std::fexcept_t flags;  // a handler that uses NumPy clears them
    std::fegetexceptflag(&flags, FE_ALL_EXCEPT);
    PyEval_RestoreThread(static_cast<PyThreadState*>(thread_state));
    const bool raised = PyErr_CheckSignals() < 0;
    PyEval_SaveThread();
    std::fesetexceptflag(&flags, FE_ALL_EXCEPT);
    return raised;
}

tuned_status run(const tuned_call& call) { return tuned_multiply(&call); }

tuned_status run(const tuned_contraction& contraction) { return tuned_contract(&contraction); }

template <class Job>
tuned_status run_without_gil(Job& job) {
    const bool is_main = PyThread_get_thread_ident() == main_thread;
    PyThreadState* state = PyEval_SaveThread();
    job.interrupted = is_main ? run_signal_handlers : nullptr;
    job.context = state;
    const tuned_status status = run(job);
    PyEval_RestoreThread(state);
    return status;
}

// Sets `flags` to those that the job raised, if it `watches_flags`.
template <class Job>
tuned_status run_and_watch(Job& job, double work, bool can_repeat, bool watches_flags, int& flags) {
    const bool is_short = work < work_worth_releasing_gil;
    flags = 0;
    // Even reading the flags is a tenth of a tiny call. If it can be repeated, look only
    // afterwards, and start again in the rare case that a flag, perhaps an old one, is up.
    if (is_short && can_repeat) {
        const tuned_status status = run(job);
        if (status != TUNED_DONE || !watches_flags || !raised_flags(reported_flags)) return status;
    }
    if (watches_flags && raised_flags(reported_flags)) std::feclearexcept(reported_flags);
    const tuned_status status = is_short ? run(job) : run_without_gil(job);
    if (status == TUNED_DONE && watches_flags) flags = raised_flags(reported_flags);
    return status;
}

}  // namespace

bool find_main_thread() {
    const auto on_main_thread = [](void*) {
        become_main_thread();
        return 0;
    };
    if (Py_AddPendingCall(on_main_thread, nullptr) == 0 &&
        pthread_atfork(nullptr, nullptr, become_main_thread) == 0) {
        return Py_MakePendingCalls() == 0;
    }
    PyErr_NoMemory();
    return false;
}

Outcome outcome_of(tuned_status status) {
    switch (status) {
        case TUNED_DONE:
            return Outcome::done;
        case TUNED_USE_NUMPY:
            return Outcome::use_numpy;
        case TUNED_INVALID_PLAN:
            PyErr_SetString(PyExc_ValueError, "the plan has a parameter that is out of range");
            break;
        case TUNED_NO_MEMORY:
            PyErr_SetString(PyExc_MemoryError, "no memory for the product's working space");
            break;
        case TUNED_INTERRUPTED:
            break;  // a signal handler has raised
    }
    return Outcome::raised;
}

bool report_flags(const char* name, int flags) {
    const int errors = (flags & FE_INVALID ? NPY_FPE_INVALID : 0) |
                       (flags & FE_OVERFLOW ? NPY_FPE_OVERFLOW : 0) |
                       (flags & FE_UNDERFLOW ? NPY_FPE_UNDERFLOW : 0);
    return PyUFunc_GiveFloatingpointErrors(name, errors) == 0;
}

Outcome launch(tuned_call& call, const char* name) {
    const bool watches_flags =
        name && (call.dtype >= TUNED_FLOAT16 || call.c_storage.dtype == TUNED_FLOAT16);
    int flags;
    const tuned_status status =
        run_and_watch(call, work_of(call), !call.beta, watches_flags, flags);
    return !flags || report_flags(name, flags) ? outcome_of(status) : Outcome::raised;
}

Outcome launch(tuned_contraction& contraction, double work, int& flags) {
    const bool is_inexact = contraction.result.dtype >= TUNED_FLOAT16;
    return outcome_of(run_and_watch(contraction, work, true, is_inexact, flags));
}

}  // namespace tuned::binding
