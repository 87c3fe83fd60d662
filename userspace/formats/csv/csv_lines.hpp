#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "formats/input_file.hpp"

namespace shim {

// For a row, with any line breaks inside its quotes.
inline constexpr std::size_t kMaxCsvLineBytes = std::size_t{1} << 20;

// Splits UTF-8 text into rows of cells, with either kind of line end.
class CsvLines {
 public:
  explicit CsvLines(const InputFile& file);

  // The next line as it is, quotes or not, for finding the header. False at the end.
  bool next_line(std::string_view& line);
  // The next row. False at the end.
  bool next_row();
  // Makes one line the current row, and `delimiter` that of the rows to come.
  void split_line(std::string_view line, char delimiter);

  // The current row's cells, without their quotes.
  [[nodiscard]] std::size_t size() const noexcept { return cells_; }
  [[nodiscard, gnu::always_inline]] std::string_view operator[](std::size_t cell) const noexcept {
    return {text_ + starts_[cell], starts_[cell + 1] - starts_[cell] - 1};
  }

  // Whether the cells from this one on hold nothing but spaces.
  [[nodiscard]] bool blank_from(std::size_t cell) const;

  // The line on which the current row begins, counting from 1.
  [[nodiscard]] std::int64_t line() const noexcept { return line_; }
  [[nodiscard]] bool spans_lines() const noexcept { return lines_taken_ > line_; }
  [[nodiscard]] bool at_end() const noexcept { return unread_.empty() && offset_ == file_.size(); }
  // Whether the file ends in the current row, with no line end; and whether inside quotes.
  [[nodiscard]] bool unterminated() const noexcept { return unterminated_; }
  [[nodiscard]] bool inside_quotes() const noexcept { return inside_quotes_; }

  // "FILE, line N: cause; remedy".
  [[nodiscard]] Error error(std::string_view cause, std::string remedy) const;

 private:
  bool take_line(std::string_view& line);
  bool refill();
  void split_plain(std::string_view line);
  void split_quoted(std::string_view line);
  void start_cell(std::size_t offset);
  [[noreturn]] void refuse_long_line() const;

  const InputFile& file_;
  std::uint64_t offset_ = 0;
  std::string buffer_;
  std::string_view unread_;
  char line_end_ = '\n';
  char delimiter_ = ',';

  std::int64_t lines_taken_ = 0;
  std::int64_t line_ = 0;
  bool unterminated_ = false;
  bool inside_quotes_ = false;

  // Cell n is text_[starts_[n]] up to one byte before text_[starts_[n + 1]].
  const char* text_ = nullptr;
  std::vector<std::uint32_t> starts_;
  std::size_t cells_ = 0;
  std::string unquoted_;
};

}  // namespace shim
