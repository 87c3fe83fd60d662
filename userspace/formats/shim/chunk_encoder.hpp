#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "model/row.hpp"

namespace shim {

// Gathers rows into the payload of one .shim chunk.
class ChunkEncoder {
 public:
  ChunkEncoder(const NameTable& names, std::size_t columns);

  // Only while not full().
  void add(const Row& row);
  [[nodiscard]] std::size_t rows() const noexcept { return rows_; }
  [[nodiscard]] bool full() const noexcept { return rows_ >= row_limit_; }

  // The unpacked payload, valid until the next call. The encoder then starts afresh.
  std::string_view take_payload(std::string_view description);

 private:
  // Varints, in room that is known to be enough for a full chunk.
  class Stream {
   public:
    explicit Stream(char* room) : first_(room), next_(room) {}
    void put(std::uint64_t value);
    std::string_view take();

   private:
    char* first_;
    char* next_;
  };
  using ShapeKey = std::array<std::uint64_t, 5>;

  unsigned put_optional_fields(const Row& row);
  std::size_t find_shape(const Row& row, unsigned flags);
  void put_shape(const Row& row, unsigned flags);
  std::size_t find_name(NameId id);

  const NameTable& names_;
  std::size_t max_rows_;
  std::size_t row_limit_;  // lowered when names fill the chunk before rows do
  std::size_t rows_ = 0;

  std::unique_ptr<char, void (*)(void*)> room_;
  std::vector<Stream> streams_;  // by ChunkSection; those of description and names stay empty
  std::string name_section_;
  std::string payload_;

  std::unordered_map<NameId, std::size_t> name_numbers_;
  std::vector<ShapeKey> shapes_;
  std::vector<std::uint16_t> shape_slots_;  // open addressing; a shape's number plus one
  std::vector<std::int64_t> cpu_end_ns_;
  std::uint64_t previous_tag_ = 0;
};

}  // namespace shim
