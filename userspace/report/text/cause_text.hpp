// Words that explain and why share.
#pragma once

#include <string>
#include <string_view>

#include "analysis/threads.hpp"
#include "report/text/table.hpp"

namespace shim {

// Completes "it was ...": "blocked in read", "preempted by hog[200]". `name` is as Part::name, and
// `other` the task that had the CPU; either may be empty.
std::string describe_time(Cause cause, bool on_cpu, std::string_view name, std::string_view other);

// The threads that were already blocked when the recording began, the longest first.
Table blocked_table(const ThreadAnalysis& analysis);
// That table for a terminal, after a blank line. Empty if there are none.
std::string render_blocked(const ThreadAnalysis& analysis);

}  // namespace shim
