#pragma once

#include "base/cli/command_line.hpp"

namespace shim {

// --measure-overhead. Gives the exit status.
int run_overhead_command(const CommandLine& line);

}  // namespace shim
