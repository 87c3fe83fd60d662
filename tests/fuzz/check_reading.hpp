#pragma once

#include <string>
#include <string_view>

namespace shim {

// Reads `bytes` as a recording. Aborts unless that ends in an Error, or gives rows that keep the
// reader's promises and come back the same from a .shim file.
void check_reading(std::string_view bytes);
void check_reading_of_file(const std::string& path);

}  // namespace shim
