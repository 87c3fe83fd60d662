// The bytes of a .shim file, as docs/shim-format.md describes them.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "model/field.hpp"

namespace shim {

inline constexpr std::string_view kChunkMagic = "\x89SHIM\r\n\x1a";
inline constexpr std::uint16_t kShimVersion = 2;
// For a chunk's payload, both as stored and unpacked.
inline constexpr std::size_t kMaxChunkBytes = std::size_t{16} << 20;
// For its rows, and for the entries of each side table.
inline constexpr std::size_t kMaxChunkRows = 32'768;

static_assert(std::endian::native == std::endian::little);

// Later versions keep this size and the places of magic, version and header_crc.
struct ChunkHeader {
  static constexpr std::uint16_t kLast = 1;

  std::array<char, kChunkMagic.size()> magic{};
  std::uint16_t version = kShimVersion;
  std::uint16_t flags = 0;
  std::uint32_t rows = 0;
  std::int64_t recording_start_ns = 0;  // tells one recording's chunks from another's
  std::uint32_t sequence = 0;
  std::uint32_t unpacked_bytes = 0;
  std::uint32_t stored_bytes = 0;
  std::uint32_t payload_crc = 0;
  std::uint32_t reserved = 0;
  std::uint32_t header_crc = 0;
};
static_assert(sizeof(ChunkHeader) == 48);

std::uint32_t chunk_crc(std::string_view bytes);
std::uint32_t header_crc_of(const ChunkHeader& header);

// The tags of a payload's sections.
inline constexpr std::string_view kDescriptionTag = "description";
inline constexpr std::string_view kNamesTag = "names";
inline constexpr std::string_view kTableTag = "table";
inline constexpr std::string_view kValuesTag = "values";

// What a shape says about a column that is not held in the shape itself.
enum ShapeMark : std::uint8_t {
  kMarkEmpty,
  kMarkStored,     // each record of this shape has an item in the column's stream
  kMarkPredicted,  // the value is the one that the coding takes the difference from
};
inline constexpr unsigned kMarkBits = 2;

constexpr bool has_stream(Coding coding) {
  return coding != Coding::shape && coding != Coding::derived;
}

// How many of a table's first `fields` columns have a stream.
template <typename Record>
constexpr std::size_t streams_before(std::size_t fields) {
  std::size_t streams = 0;
  for (std::size_t i = 0; i < fields; ++i) streams += has_stream(kFieldSpecs<Record>[i].coding);
  return streams;
}

inline constexpr std::size_t kMaxVarintBytes = 10;

// Numbers near zero, of either sign, become small. Takes and gives two's complement.
constexpr std::uint64_t to_zigzag(std::uint64_t value) { return value << 1 ^ -(value >> 63); }
constexpr std::uint64_t from_zigzag(std::uint64_t code) { return code >> 1 ^ -(code & 1); }

// kUnknown has the highest zigzag code, so adding one makes it 0.
constexpr std::uint64_t to_value_code(std::int64_t value) { return to_zigzag(value) + 1; }
constexpr std::int64_t from_value_code(std::uint64_t code) {
  return static_cast<std::int64_t>(from_zigzag(code - 1));
}

// A payload that our encoder cannot have made.
struct MalformedChunk {};

// Reads varints and counted bytes from a part of a payload. Throws MalformedChunk at its end.
class VarintReader {
 public:
  VarintReader() = default;
  explicit VarintReader(std::string_view bytes) : next_(bytes.data()), end_(next_ + bytes.size()) {}

  [[nodiscard]] bool empty() const noexcept { return next_ == end_; }

  std::uint64_t number() {
    if (end_ - next_ < 2) return long_number();
    const auto first = static_cast<unsigned char>(next_[0]);
    const auto second = static_cast<unsigned char>(next_[1]);
    if ((first & second & 0x80) != 0) return long_number();
    // No branch between one byte and two: durations switch between them at random.
    const unsigned more = first >> 7;
    next_ += 1 + more;
    return (first & 0x7fU) | (second * more) << 7;
  }

  std::uint64_t number_below(std::uint64_t limit) {
    const std::uint64_t value = number();
    if (value >= limit) throw MalformedChunk{};
    return value;
  }

  std::string_view bytes();

 private:
  [[gnu::noinline]] std::uint64_t long_number();

  const char* next_ = nullptr;
  const char* end_ = nullptr;
};

}  // namespace shim
