// The CPUs' caches and cores, from /sys/devices/system/cpu.
#include <algorithm>
#include <bitset>
#include <cstdlib>
#include <set>

#include "runtime/system/linux.h"
#include "runtime/text.h"

namespace tuned::system {
namespace {

std::string cpu_folder(const std::string& root, int64_t cpu) {
    return root + "/sys/devices/system/cpu/cpu" + std::to_string(cpu);
}

// Reading all of a big machine would take longer than the rest of the import. Cores of one kind
// are numbered together, so an even spread that includes both ends meets every kind.
std::vector<std::string> sample_cpu_folders(const std::string& root) {
    const std::string present = read_text(root + "/sys/devices/system/cpu/present");
    const int64_t last = parse_integer(present.substr(present.find_last_of(",-") + 1)).value_or(0);
    const int64_t steps = std::min<int64_t>(last, 11);
    std::vector<std::string> folders{cpu_folder(root, 0)};
    for (int64_t step = 1; step <= steps; ++step) {
        folders.push_back(cpu_folder(root, last * step / steps));
    }
    return folders;
}

}  // namespace

CacheSizes read_cache_sizes(const std::string& root) {
    CacheSizes smallest;
    int64_t* const levels[] = {&smallest.l1, &smallest.l2, &smallest.l3};
    for (const std::string& cpu : sample_cpu_folders(root)) {
        for (int index = 0;; ++index) {
            const std::string cache = cpu + "/cache/index" + std::to_string(index);
            const int64_t level = parse_integer(read_text(cache + "/level")).value_or(0);
            if (level < 1 || level > 3) break;
            if (level == 1 && read_text(cache + "/type") == "Instruction") continue;
            const int64_t bytes = std::atoll(read_text(cache + "/size").c_str()) * 1024;  // "48K"
            int64_t& least = *levels[level - 1];
            if (bytes > 0 && (least == 0 || bytes < least)) least = bytes;
        }
    }
    return smallest;
}

std::string read_core_kinds(const std::string& root) {
    std::set<std::string> kinds;
    for (const std::string& cpu : sample_cpu_folders(root)) {
        const std::string id = read_text(cpu + "/regs/identification/midr_el1");
        // Of "0x00000000413fd0c1", keep the implementer (41) and the part (d0c), not the revision.
        if (id.size() == 18) kinds.insert(id.substr(10, 2) + ":" + id.substr(14, 3));
    }
    std::string text;
    for (const std::string& kind : kinds) text += " " + kind;
    return text;
}

int32_t CoreMap::count_cores(const CpuMask& cpus) {
    std::bitset<most_cpus> seen;
    int32_t cores = 0;
    for (int cpu = 0, left = CPU_COUNT_S(sizeof cpus, cpus); left > 0; ++cpu) {
        if (!CPU_ISSET_S(cpu, sizeof cpus, cpus)) continue;
        --left;
        const int core = core_of(cpu);
        cores += !seen[core];
        seen[core] = true;
    }
    return cores;
}

// A core is known by its lowest-numbered CPU, which starts lists such as "0,64" and "2-3".
int CoreMap::core_of(int cpu) {
    std::atomic<int16_t>& known = first_sibling_plus_one_[cpu];
    if (known == 0) {
        const std::string list =
            read_text(cpu_folder(root_, cpu) + "/topology/thread_siblings_list");
        const int64_t first = parse_integer(list.substr(0, list.find_first_of(",-"))).value_or(cpu);
        known = static_cast<int16_t>(std::min<int64_t>(first, cpu) + 1);
    }
    return known - 1;
}

}  // namespace tuned::system
