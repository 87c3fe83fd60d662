#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace shim {

// Up to three of `known` that `typed` may have meant, the likeliest first.
std::vector<std::string> near_names(std::string_view typed, const std::vector<std::string>& known);

}  // namespace shim
