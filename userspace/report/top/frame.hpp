#pragma once

#include <string>
#include <vector>

#include "analysis/summary.hpp"
#include "report/top/terminal.hpp"

namespace shim {

// One screenful of printable lines: the heading, any loss or doubt, the stalls, and the tables by
// CPU, task, syscall and tag, with as many of their rows and columns as there is room for.
std::vector<std::string> render_frame(const std::vector<std::string>& heading,
                                      const std::vector<std::string>& stalls,
                                      const Summary& summary, ScreenSize size);

}  // namespace shim
