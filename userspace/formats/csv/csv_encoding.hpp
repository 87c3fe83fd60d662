#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "formats/input_file.hpp"

namespace shim {

// The file itself, or a copy in UTF-8 if it is in UTF-16 or UTF-32. Throws Error for an empty file
// and for the kinds that get mistaken for CSV: workbooks and archives.
InputFile as_utf8_text(InputFile file);

// Nothing if `text` is not Windows-1252, which is what Excel's plain "CSV" is in western locales.
std::optional<std::string> from_windows_1252(std::string_view text);

}  // namespace shim
