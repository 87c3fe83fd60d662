#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "formats/shim/shim_format.hpp"
#include "model/row.hpp"

namespace shim {

// Gives the rows of one unpacked payload in version 1, whose sections are known by their position.
// The payload must outlive it. Throws MalformedChunk.
class Version1Decoder {
 public:
  Version1Decoder(std::string_view payload, NameTable& names);
  Version1Decoder(const Version1Decoder&) = delete;
  Version1Decoder& operator=(const Version1Decoder&) = delete;

  [[nodiscard]] std::string_view description() const noexcept { return description_; }
  [[nodiscard]] std::size_t columns() const noexcept { return values_.size(); }

  // Valid until the next call.
  const Row& next();

 private:
  // The row is filled in place, since most of its fields are the same each time.
  struct Shape {
    Row row;
    unsigned flags = 0;
  };

  void read_shapes(NameTable& names);
  void read_rare_fields(unsigned flags, Row& row);

  std::string_view description_;
  std::vector<VarintReader> streams_;  // by section
  std::vector<Shape> shapes_;
  std::vector<std::int64_t> values_;
  std::vector<std::uint64_t> cpu_end_ns_;
  std::uint64_t previous_tag_ = 0;
};

}  // namespace shim
