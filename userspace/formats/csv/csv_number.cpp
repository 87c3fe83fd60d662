#include "formats/csv/csv_number.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>

#include "base/text.hpp"
#include "formats/csv/csv_text.hpp"
#include "model/row.hpp"

namespace shim {
namespace {

constexpr std::size_t kLongestNumberText = 64;
constexpr int kDigitsOf64Bits = 20;
constexpr std::uint64_t kLargestExactDouble = 1ULL << 53;

bool means_empty(std::string_view cell) {
  constexpr std::array<std::string_view, 9> kSpellings = {"",     "na",   "n/a",  "#n/a", "nan",
                                                          "null", "none", "<na>", "\\n"};
  return std::find(kSpellings.begin(), kSpellings.end(), lower_case(cell)) != kSpellings.end();
}

bool only_digits(std::string_view text) {
  return std::all_of(text.begin(), text.end(), [](char c) { return c >= '0' && c <= '9'; });
}

// "1234567" for "1,234,567", with any one of the marks that locales put between groups.
std::optional<std::string> without_groups(std::string_view text) {
  if (only_digits(text)) return std::string(text);
  const std::size_t first = text.find_first_not_of("0123456789");
  if (first == 0 || first > 3 || text.front() == '0') return std::nullopt;
  for (const std::string_view mark : {",", ".", " ", "'", "\u00a0", "\u202f", "\u2019", "\xa0"}) {
    std::string digits(text.substr(0, first));
    std::string_view rest = text.substr(first);
    while (rest.size() >= mark.size() + 3 && rest.starts_with(mark)) {
      digits += rest.substr(mark.size(), 3);
      rest.remove_prefix(mark.size() + 3);
    }
    if (rest.empty() && only_digits(digits)) return digits;
  }
  return std::nullopt;
}

// The number whole.fraction times ten to the `exponent`, if that is whole.
CellNumber from_decimal(std::string_view whole, std::string_view fraction, int exponent) {
  auto digits = without_groups(whole);
  if (!digits || digits->empty() || !only_digits(fraction)) return {};
  *digits += fraction;
  exponent -= static_cast<int>(fraction.size());
  for (; exponent < 0 && digits->size() > 1 && digits->back() == '0'; ++exponent)
    digits->pop_back();
  const auto mantissa = parse_integer<std::uint64_t>(*digits);
  if (mantissa == 0) return {CellNumber::Kind::number};
  if (!mantissa || exponent < 0 || exponent >= kDigitsOf64Bits) return {};

  CellNumber number{CellNumber::Kind::number};
  for (; exponent > 0; --exponent) number.step *= 10;
  if (__builtin_mul_overflow(*mantissa, number.step, &number.magnitude)) return {};
  // It has been a double, which cannot hold every integer of this size.
  if (number.magnitude > kLargestExactDouble) {
    number.step = std::max(number.step, 4 * (number.magnitude / kLargestExactDouble));
  }
  return number;
}

CellNumber parse_unsigned_cell(std::string_view text, bool point_is_decimal) {
  int exponent = 0;
  const std::size_t letter = text.find_first_of("eE");
  if (letter != std::string_view::npos) {
    const std::size_t sign = text.substr(letter + 1).starts_with('+') ? 1 : 0;
    const auto written = parse_integer<std::int16_t>(text.substr(letter + 1 + sign));
    if (!written) return {};
    exponent = *written;
    text = text.substr(0, letter);
  } else if (const auto digits = without_groups(text)) {
    // With a single point or comma, it could be a fraction as well.
    const bool one_mark = text.size() == digits->size() + 1;
    const char mark = one_mark ? text[text.size() - 4] : '\0';
    if (!point_is_decimal && (mark == '.' || mark == ',') && text.ends_with("000")) {
      return {CellNumber::Kind::ambiguous};
    }
    if (!point_is_decimal || mark != '.') {
      const auto value = parse_integer<std::uint64_t>(*digits);
      return value ? CellNumber{CellNumber::Kind::number, false, *value} : CellNumber{};
    }
  }
  const std::size_t mark = std::min(text.find_last_of(".,"), text.size());
  return from_decimal(text.substr(0, mark), text.substr(std::min(mark + 1, text.size())), exponent);
}

}  // namespace

CellNumber parse_cell_number(std::string_view cell, bool point_is_decimal) {
  cell = trim(cell);
  if (cell.size() > kLongestNumberText) return {};
  if (cell.ends_with(".0")) {  // what pandas makes of every column that has an empty cell
    const std::int64_t value = parse_plain_digits(cell.substr(0, cell.size() - 2));
    if (const auto magnitude = static_cast<std::uint64_t>(value); magnitude < kLargestExactDouble) {
      return {CellNumber::Kind::number, false, magnitude};
    }
  }
  if (means_empty(cell)) return {CellNumber::Kind::empty};
  if (cell.starts_with('\'')) cell.remove_prefix(1);  // a number kept as text
  const bool negative = cell.starts_with('-');
  if (negative || cell.starts_with('+')) cell.remove_prefix(1);
  CellNumber number = parse_unsigned_cell(cell, point_is_decimal);
  number.negative = negative && number.magnitude != 0;
  return number;
}

std::optional<std::int32_t> parse_cell_ratio(std::string_view cell) {
  std::string text(trim(cell));
  std::replace(text.begin(), text.end(), ',', '.');
  double ratio = -1;
  const char* end = text.data() + text.size();
  const bool parsed = std::from_chars(text.data(), end, ratio).ptr == end;
  const double scaled = std::round(ratio * kCpcScale);
  if (parsed && scaled >= 0 && scaled <= INT32_MAX) return static_cast<std::int32_t>(scaled);
  return means_empty(text) ? std::optional(kNoId) : std::nullopt;
}

}  // namespace shim
