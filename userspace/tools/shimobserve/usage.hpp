#pragma once

#include "base/cli/command_line.hpp"

namespace shim {

Usage shimobserve_usage();

}  // namespace shim
