#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace shim {

std::string_view trim(std::string_view text);

// Empty pieces are kept; an empty text has none.
std::vector<std::string_view> split(std::string_view text, char separator);

std::string join(const std::vector<std::string>& pieces, std::string_view separator);

// The whole text as an integer, or nothing.
template <typename Integer>
std::optional<Integer> parse_integer(std::string_view text, int base = 10) {
  Integer value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, base);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return value;
}

// Bytes that are not UTF-8 become \xNN.
std::string valid_utf8(std::string_view bytes);

// As valid_utf8, and control and direction characters too, so that a name can neither drive a
// terminal nor reorder the text around it.
std::string printable(std::string_view bytes);

}  // namespace shim
