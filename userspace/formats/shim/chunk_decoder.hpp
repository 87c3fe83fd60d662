#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

#include "formats/unknown_parts.hpp"
#include "model/row.hpp"
#include "model/side_tables.hpp"

namespace shim {

struct PlacedEntry {
  std::size_t rows_before = 0;  // in its chunk
  SideEntry entry;
};

// Gives the rows and side entries of one unpacked .shim payload, which must outlive it. Throws
// MalformedChunk.
class ChunkDecoder {
 public:
  ChunkDecoder(std::string_view payload, std::size_t rows, NameTable& names, UnknownParts& unknown);
  ~ChunkDecoder();

  [[nodiscard]] std::string_view description() const noexcept { return description_; }
  [[nodiscard]] std::size_t columns() const noexcept { return values_.size(); }
  // In the order of rows_before.
  [[nodiscard]] const std::vector<PlacedEntry>& entries() const noexcept { return entries_; }
  // How many entries a table has in this chunk, skipped ones too. By SideEntry::index().
  [[nodiscard]] std::size_t stored_entries(std::size_t table) const { return stored_[table]; }

  // The next of `rows` rows, valid until the next call.
  const Row& next();

 private:
  struct Rows;

  std::string_view description_;
  std::unique_ptr<Rows> rows_;
  std::vector<std::int64_t> values_;
  std::vector<PlacedEntry> entries_;
  std::array<std::size_t, std::variant_size_v<SideEntry>> stored_{};
};

}  // namespace shim
