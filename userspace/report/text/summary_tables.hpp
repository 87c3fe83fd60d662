#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "analysis/summary.hpp"
#include "report/text/table.hpp"

namespace shim {

// By key: cpus, tasks, processes, syscalls, interrupts, faults, tags, idle, idle_ends, siblings,
// levels. A table may have no rows.
std::vector<Table> summary_tables(const Summary& summary);

// Less than a screenful, for the end of a recording: the health lines, and the first few CPUs,
// tasks, syscalls and tags.
std::string render_short_summary(const Summary& summary);

}  // namespace shim
