// The part of system.h that Linux and macOS do alike.
#include <dlfcn.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/system/system.h"

namespace tuned::system {
namespace {

size_t round_up(size_t value, size_t step) { return (value + step - 1) / step * step; }

}  // namespace

char* map_pages(size_t bytes) {
    const size_t kept = round_up(bytes, sysconf(_SC_PAGESIZE));
    void* mapping = mmap(nullptr, kept + huge_page_bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) return nullptr;
    const auto address = reinterpret_cast<uintptr_t>(mapping);
    const size_t skipped = round_up(address, huge_page_bytes) - address;
    char* pages = static_cast<char*>(mapping) + skipped;
    if (skipped) munmap(mapping, skipped);
    munmap(pages + kept, huge_page_bytes - skipped);
    return pages;
}

void unmap_pages(char* pages, size_t bytes) { munmap(pages, bytes); }

bool start_thread(pthread_t& thread, void* (*run)(void*), void* argument) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0) return false;
    // The default runs from 128 KiB (musl) to whatever `ulimit -s` says.
    pthread_attr_setstacksize(&attributes, size_t{1} << 20);

    // A thread inherits its mask. Faults stay unblocked so that crash reporters still see them.
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (const int fault : {SIGBUS, SIGFPE, SIGILL, SIGSEGV}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    const bool started = pthread_create(&thread, &attributes, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    pthread_attr_destroy(&attributes);
    return started;
}

std::string library_holding(const void* address) {
    Dl_info found;
    return address && dladdr(address, &found) && found.dli_fname ? found.dli_fname : "";
}

void* find_export(const std::string& library, const char* symbol) {
    void* handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (!handle) return nullptr;
    void* address = dlsym(handle, symbol);
    dlclose(handle);
    return address;
}

}  // namespace tuned::system
