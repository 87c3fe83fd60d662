#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace shim {

// Terminal cells that printable UTF-8 text takes up.
std::size_t display_width(std::string_view text);

// Printable `text`, or as much of its start as fits in `width` cells with `ellipsis` after it.
std::string shortened(std::string text, std::size_t width, std::string_view ellipsis);

// Aligned columns for a terminal. Cells may hold any bytes: they are made printable here.
class TextTable {
 public:
  enum class Align : std::uint8_t { left, right };
  struct Heading {
    std::string text;
    Align align = Align::right;
  };

  explicit TextTable(const std::vector<Heading>& headings);

  // Missing cells are blank.
  void add_row(std::vector<std::string> cells);
  [[nodiscard]] bool empty() const noexcept { return lines_.size() == 1; }

  // A line for the headings, unless all are blank, and one for each row.
  [[nodiscard]] std::string render(std::string_view indent = "") const;

 private:
  std::vector<Align> aligns_;
  std::vector<std::size_t> widths_;
  std::vector<std::vector<std::string>> lines_;  // the headings first
};

}  // namespace shim
