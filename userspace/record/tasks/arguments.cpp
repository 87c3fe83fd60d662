#include "record/tasks/arguments.hpp"

#include <shim_task_abi.h>

#include <algorithm>

namespace shim {
namespace {

std::string_view without_padding(std::string_view area) {
  return area.substr(0, area.find_last_not_of(std::string_view("\0 ", 2)) + 1);
}

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace

std::string join_arguments(std::string_view area) {
  std::string text(without_padding(area));
  std::ranges::replace(text, '\0', ' ');
  if (area.size() >= SHIM_TASK_TEXT_BYTES && text.size() + 1 >= area.size()) text += "...";
  return text;
}

bool looks_like_title(std::string_view area, std::string_view executable) {
  const std::string_view text = without_padding(area);
  if (text.empty() || text.find('\0') != std::string_view::npos) return false;
  if (file_name(text) == file_name(executable)) return false;
  // One empty argument is commoner than a title that is one byte shorter than the arguments.
  return text.find(' ') != std::string_view::npos || area.size() > text.size() + 2;
}

}  // namespace shim
