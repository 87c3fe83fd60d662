#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

namespace shim {

// A whole number as a spreadsheet or a script may have rewritten it.
struct CellNumber {
  enum class Kind : std::uint8_t {
    number,
    empty,      // also NA, NaN and the like
    ambiguous,  // "1.000" where the decimal mark is not known
    malformed,
  };

  Kind kind = Kind::malformed;
  bool negative = false;
  std::uint64_t magnitude = 0;
  // What its last digit is worth: above 1, digits are lost, as in 1.2E+12.
  std::uint64_t step = 1;
};

// Takes spaces, a sign, digit groups, a fraction of zeros and an exponent. `point_is_decimal` holds
// in a file delimited by commas; in others either mark may be the decimal one.
CellNumber parse_cell_number(std::string_view cell, bool point_is_decimal);

// A ratio such as 1.0003 or 1,0003 in ten-thousandths, kNoId if empty, or nothing if malformed.
std::optional<std::int32_t> parse_cell_ratio(std::string_view cell);

// The usual cell: 1 to 18 digits and nothing else. -1 for any other.
[[gnu::always_inline]] inline std::int64_t parse_plain_digits(std::string_view cell) noexcept {
  if (cell.size() - 1 >= 18) return -1;
  std::int64_t value = 0;
  // Eight digits at a time: the timestamps are most of a row.
  for (std::uint64_t word = 0; cell.size() >= sizeof word; cell.remove_prefix(sizeof word)) {
    constexpr std::uint64_t kEachByte = 0x0101010101010101;
    std::memcpy(&word, cell.data(), sizeof word);
    word ^= '0' * kEachByte;
    if (((word | (word + 6 * kEachByte)) & 0xf0 * kEachByte) != 0) return -1;
    word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
    word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
    word = (word * 10'000 + (word >> 32)) & 0xffffffff;
    value = value * 100'000'000 + static_cast<std::int64_t>(word);
  }
  for (const char character : cell) {
    const unsigned digit = static_cast<unsigned char>(character) - unsigned{'0'};
    if (digit > 9) return -1;
    value = value * 10 + digit;
  }
  return value;
}

}  // namespace shim
