#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "model/row.hpp"

namespace shim {

// A payload that our encoder cannot have made.
struct MalformedChunk {};

// Gives the rows of one unpacked .shim payload, which must outlive it. Throws MalformedChunk.
class ChunkDecoder {
 public:
  ChunkDecoder(std::string_view payload, NameTable& names);
  ChunkDecoder(const ChunkDecoder&) = delete;
  ChunkDecoder& operator=(const ChunkDecoder&) = delete;

  [[nodiscard]] std::string_view description() const noexcept { return description_; }
  [[nodiscard]] std::size_t columns() const noexcept { return values_.size(); }

  // Valid until the next call.
  const Row& next();

 private:
  class Stream {
   public:
    explicit Stream(std::string_view bytes) : next_(bytes.data()), end_(next_ + bytes.size()) {}
    [[nodiscard]] bool empty() const noexcept { return next_ == end_; }
    std::uint64_t number();
    std::uint64_t number_below(std::uint64_t limit);
    std::string_view bytes();

   private:
    std::uint64_t long_number();

    const char* next_;
    const char* end_;
  };

  // The row is filled in place, since most of its fields are the same each time.
  struct Shape {
    Row row;
    unsigned flags = 0;
  };

  void read_shapes(NameTable& names);
  void read_rare_fields(unsigned flags, Row& row);

  std::string_view description_;
  std::vector<Stream> streams_;  // by ChunkSection
  std::vector<Shape> shapes_;
  std::vector<std::int64_t> values_;
  std::vector<std::uint64_t> cpu_end_ns_;
  std::uint64_t previous_tag_ = 0;
};

}  // namespace shim
