#include "runtime/blas.h"

#include <atomic>

#include "runtime/host.h"
#include "runtime/system/system.h"

namespace tuned {
namespace {

using ThreadCount = int (*)();

// FlexiBLAS comes first because it wraps the others.
constexpr const char* thread_count_functions[] = {
    "flexiblas_get_num_threads",      "scipy_openblas_get_num_threads64_",
    "scipy_openblas_get_num_threads", "openblas_get_num_threads64_",
    "openblas_get_num_threads",       "MKL_Get_Max_Threads",
    "bli_thread_get_num_threads",
};

std::atomic<ThreadCount> followed{nullptr};

ThreadCount find_thread_count(const std::string& numpy) {
    for (const char* name : thread_count_functions) {
        if (void* found = system::find_export(numpy, name)) {
            return reinterpret_cast<ThreadCount>(found);
        }
    }
    return nullptr;
}

bool links_accelerate(const std::string& numpy) {
    const std::string blas = system::library_holding(system::find_export(numpy, "cblas_dgemm"));
    return blas.find("/Accelerate.framework/") != blas.npos;
}

}  // namespace

int32_t blas_thread_limit() {
    const ThreadCount count = followed.load(std::memory_order_relaxed);
    const int limit = count ? count() : 0;
    return limit > 0 ? limit : INT32_MAX;  // BLIS says -1 when nothing was set
}

}  // namespace tuned

void tuned_follow_blas(const void* address_in_numpy) {
    const std::string numpy = tuned::system::library_holding(address_in_numpy);
    if (numpy.empty()) return;
    tuned::followed = tuned::find_thread_count(numpy);
    tuned::host.numpy_on_accelerate = tuned::links_accelerate(numpy);
}
