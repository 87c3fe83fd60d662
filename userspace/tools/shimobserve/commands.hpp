// What main() chooses from. Each gives the exit status.
#pragma once

#include "base/cli/command_line.hpp"
#include "tools/shimobserve/request.hpp"

namespace shim {

Usage shimobserve_usage();

// To a file, or with --why, --top or --trigger.
int record(RecordRequest request);

int run_overhead_command(const CommandLine& line);

}  // namespace shim
