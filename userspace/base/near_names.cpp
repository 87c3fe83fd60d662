#include "base/near_names.hpp"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>

namespace shim {
namespace {

std::string fold_name(std::string_view name) {
  std::string folded;
  for (const unsigned char c : name) folded += c == '_' ? '-' : static_cast<char>(std::tolower(c));
  return folded;
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::vector<std::string> near_names(std::string_view typed, const std::vector<std::string>& known) {
  constexpr std::size_t kMost = 3;
  const std::string wanted = fold_name(typed);
  std::vector<std::pair<std::size_t, std::string>> ranked;
  for (const std::string& name : known) {
    const std::string folded = fold_name(name);
    const std::size_t distance = edit_distance(wanted, folded);
    const bool is_part = wanted.size() >= 3 && folded.find(wanted) != std::string::npos;
    if (is_part || distance <= (wanted.size() + 2) / 4) ranked.emplace_back(distance, name);
  }
  std::sort(ranked.begin(), ranked.end());
  ranked.erase(std::unique(ranked.begin(), ranked.end()), ranked.end());
  ranked.resize(std::min(ranked.size(), kMost));
  std::vector<std::string> names;
  names.reserve(ranked.size());
  for (auto& [distance, name] : ranked) names.push_back(std::move(name));
  return names;
}

}  // namespace shim
