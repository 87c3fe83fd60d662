#pragma once

#include <string>
#include <vector>

#include "formats/input_file.hpp"

namespace shim {

// The file itself if it is in UTF-8, or else a copy that is. Adds to `assumptions` if the encoding
// is a guess. Throws Error for an empty file and for the kinds that get mistaken for CSV: workbooks
// and archives.
InputFile as_utf8_text(InputFile file, std::vector<std::string>& assumptions);

}  // namespace shim
