#pragma once

#include <string>
#include <string_view>

namespace shim {

// Any bytes as a CSV field that is UTF-8 and that no spreadsheet runs, in quotes where needed.
std::string name_to_field(std::string_view name);

// The name again, from a field whose quotes are already removed.
std::string field_to_name(std::string_view field);

// ASCII letters only.
std::string lower_case(std::string_view text);

}  // namespace shim
