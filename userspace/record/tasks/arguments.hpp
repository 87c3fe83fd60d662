// What a process's argument area says: its command line, or the title written over it.
#pragma once

#include <string>
#include <string_view>

namespace shim {

// `area` is the start of the area, with its zero bytes: at most SHIM_TASK_TEXT_BYTES of it.

// The arguments joined by spaces, without padding. A truncated text ends in "...".
std::string join_arguments(std::string_view area);

inline std::string_view first_argument(std::string_view area) {
  return area.substr(0, area.find('\0'));
}

// For a process whose exec was not seen: whether `area` has the form that setproctitle() and its
// imitations leave. `executable` is the program's path, if known.
bool looks_like_title(std::string_view area, std::string_view executable);

}  // namespace shim
