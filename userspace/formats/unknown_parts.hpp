#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"

namespace shim {

// The sections, tables, columns and words of a file that a later release has added.
class UnknownParts {
 public:
  // For example "column" and "rows.stack".
  void add(std::string_view kind, std::string_view name) {
    constexpr std::size_t kMostListed = 12;
    constexpr std::size_t kLongestName = 60;
    if (parts_.size() == kMostListed) return;
    parts_.insert(std::string(kind) + " " + printable(name.substr(0, kLongestName)));
  }

  void describe(std::vector<std::string>& assumptions) const {
    if (parts_.empty()) return;
    assumptions.push_back("not known to this release, and skipped or read as unknown: " +
                          join({parts_.begin(), parts_.end()}, ", "));
  }

 private:
  std::set<std::string> parts_;
};

}  // namespace shim
