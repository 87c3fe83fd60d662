#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/csv/csv_header.hpp"
#include "formats/csv/csv_lines.hpp"
#include "formats/csv/csv_number.hpp"
#include "formats/unknown_parts.hpp"
#include "model/schema.hpp"

namespace shim {

// A timestamp that may have lost its last digits.
struct CellTime {
  std::int64_t ns = kUnknown;
  std::int64_t step_ns = 1;  // what its last digit is worth

  // How far off it may be. A spreadsheet also writes lost digits out as zeros.
  [[nodiscard]] std::int64_t allowance_ns() const;
};

// The cells of the current line as values. What it cannot read is an Error that names line and
// cell.
class CsvCells {
 public:
  // With `unknown`, a word from a later release is noted there. Without, it is an error.
  CsvCells(const CsvLines& lines, const CsvHeader& header, NameTable& names, UnknownParts* unknown)
      : lines_(lines), header_(header), names_(names), unknown_(unknown) {}

  // Fills all but the table's first column and call_start_ns, which take more than their own cells.
  // False if the record holds an unknown word without which it means nothing.
  template <typename Record>
  bool read(Record& record) {
    bool usable = true;
    for_each_field<Record>([&]<typename F>(F) {
      constexpr Coding kCoding = F::kSpec.coding;
      if constexpr (F::kIndex > 0 && kCoding != Coding::derived &&
                    kCoding != Coding::before_start) {
        usable &= read_field<F>(F::of(record));
      }
    });
    return usable;
  }
  void read_values(std::vector<std::int64_t>& values) const;
  [[nodiscard]] CellTime time(std::size_t cell) const;

  // "FILE, line N: start_ns is "1.2E+12", `cause`; remedy".
  [[nodiscard]] Error error(std::size_t cell, std::string_view cause, std::string remedy) const;
  [[nodiscard]] Error rounded(std::size_t cell) const;
  [[nodiscard]] Error lacking(std::size_t cell) const;

 private:
  template <typename F>
  bool read_field(typename F::Value& value) {
    using Value = typename F::Value;
    const std::size_t cell = header_.field_cells[F::kIndex];
    if constexpr (F::kType == CellType::word) {
      const WordList words = words_of(value);
      std::size_t index = index_of(text(cell), words);
      if (index == words.size()) index = rewritten_word(cell, words);
      value = index < words.size() ? static_cast<Value>(index)
                                   : for_unknown_word<Value>().value_or(Value{});
      return index < words.size() || for_unknown_word<Value>();
    } else if (text(cell).empty() && !F::kSpec.required) {
      value = F::empty();
    } else if constexpr (F::kType == CellType::name) {
      value = name(cell, latest_spellings_[F::kIndex]);
    } else if constexpr (F::kType == CellType::text) {
      value = free_text(cell);
    } else if constexpr (F::kType == CellType::key) {
      value = key(cell);
    } else if constexpr (F::kType == CellType::flag) {
      value = flag(cell);
    } else if constexpr (F::kType == CellType::ratio) {
      value = ratio(cell);
    } else if constexpr (F::kType == CellType::time) {
      const CellTime read = time(cell);
      value = read.step_ns == 1 ? read.ns : kUnknown;
    } else {
      // Some programs write -1 for an empty id.
      constexpr std::int64_t kLowest = F::empty() == Value(kNoId) && !F::kSpec.required ? kNoId : 0;
      const std::int64_t number = integer(cell, kLowest, largest_value(F::kType));
      if (number == kUnknown && F::kSpec.required) throw lacking(cell);
      value = number == kUnknown ? F::empty() : static_cast<Value>(number);
    }
    return true;
  }

  // The words are so short that calling memcmp() would cost more than comparing them.
  [[gnu::always_inline]] static std::size_t index_of(std::string_view word, WordList words) {
    const auto is_word = [&](std::string_view known) {
      return std::ranges::equal(known, word, [](char a, char b) { return a == b; });
    };
    return std::ranges::find_if(words, is_word) - words.begin();
  }
  [[nodiscard, gnu::always_inline]] std::string_view text(std::size_t cell) const {
    return cell < lines_.size() ? lines_[cell] : std::string_view();
  }
  [[nodiscard, gnu::always_inline]] std::int64_t integer(std::size_t cell, std::int64_t low,
                                                         std::int64_t high) const {
    const std::string_view digits = text(cell);
    if (digits.empty()) return kUnknown;
    const std::int64_t value = parse_plain_digits(digits);
    return value >= 0 && value <= high ? value : rewritten_integer(cell, low, high);
  }
  [[nodiscard]] std::int64_t rewritten_integer(std::size_t cell, std::int64_t low,
                                               std::int64_t high) const;
  // words.size() for a word from a later release.
  [[nodiscard]] std::size_t rewritten_word(std::size_t cell, WordList words) const;
  [[nodiscard]] CellNumber number(std::size_t cell) const;
  [[nodiscard]] std::uint64_t key(std::size_t cell) const;
  [[nodiscard]] bool flag(std::size_t cell) const;
  [[nodiscard]] std::int32_t ratio(std::size_t cell) const;
  [[nodiscard]] std::string free_text(std::size_t cell) const;
  NameId name(std::size_t cell, NameId& latest_spelling);

  const CsvLines& lines_;
  const CsvHeader& header_;
  NameTable& names_;
  UnknownParts* unknown_;
  NameTable spellings_;                       // of names, as the file has them
  std::vector<NameId> spelt_names_{kNoName};  // by spelling
  std::array<NameId, kMaxFields> latest_spellings_{};
};

}  // namespace shim
