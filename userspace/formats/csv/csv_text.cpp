#include "formats/csv/csv_text.hpp"

#include <optional>

#include "base/text.hpp"

namespace shim {
namespace {

constexpr std::size_t kEscapeLength = 4;

// Looks past apostrophes, so that a name like '=x gets a guard of its own and reads back whole.
bool needs_formula_guard(std::string_view text) {
  const std::size_t first = text.find_first_not_of('\'');
  return first != std::string_view::npos &&
         std::string_view("=+-@\t\r").find(text[first]) != std::string_view::npos;
}

// Only the escapes that we write count, so that a name like systemd's a\x2db stays as it is.
std::optional<char> escaped_byte(std::string_view text) {
  if (text.size() < kEscapeLength || !text.starts_with("\\x")) return std::nullopt;
  const auto byte = parse_integer<unsigned char>(text.substr(2, 2), 16);
  if (!byte || (*byte < 0x80 && *byte != 0 && *byte != '\\')) return std::nullopt;
  return static_cast<char>(*byte);
}

std::string in_csv_quotes(std::string_view text) {
  std::string field = "\"";
  for (const char byte : text) field.append(byte == '"' ? 2 : 1, byte);
  return field + '"';
}

}  // namespace

std::string name_to_field(std::string_view name) {
  std::string text = needs_formula_guard(name) ? "'" : "";
  for (; !name.empty(); name.remove_prefix(1)) {
    if (name.front() == '\0') {
      text += "\\x00";
    } else if (escaped_byte(name)) {
      text += "\\x5c";
    } else {
      text += name.front();
    }
  }
  text = valid_utf8(text);
  // A spreadsheet may split at semicolons and tabs too, which would start a new, unguarded cell.
  const bool plain = text.find_first_of(",;\t\"\r\n") == std::string::npos && trim(text) == text;
  return plain ? text : in_csv_quotes(text);
}

std::string field_to_name(std::string_view field) {
  if (field.starts_with('\'') && needs_formula_guard(field)) field.remove_prefix(1);
  std::string name;
  while (!field.empty()) {
    const auto byte = escaped_byte(field);
    name += byte.value_or(field.front());
    field.remove_prefix(byte ? kEscapeLength : 1);
  }
  return name;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

}  // namespace shim
