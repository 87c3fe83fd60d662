// The bytes of a .shim file, as docs/shim-format.md describes them.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace shim {

inline constexpr std::string_view kChunkMagic = "\x89SHIM\r\n\x1a";
inline constexpr std::uint16_t kShimVersion = 1;
// For a chunk's payload, both as stored and unpacked.
inline constexpr std::size_t kMaxChunkBytes = std::size_t{16} << 20;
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

// A payload's sections, in order. One more follows for each value column.
enum ChunkSection : std::uint8_t {
  kDescriptionSection,
  kNamesSection,
  kShapesSection,
  kShapeIndexSection,
  kDurationSection,
  kStartSection,
  kCallStartSection,
  kRunqSection,
  kTagSection,
  kLostSection,
  kSampleSection,
  kFirstValueSection,
};

// A shape is what many rows have in common. Its flags say which sections hold more about each.
enum ShapeFlag : std::uint8_t {
  kShapeResumed = 1,
  kShapeStartsCall = 2,  // call_start_ns equals start_ns
  kShapeHasStart = 4,    // start_ns is not the end of the CPU's previous row in this chunk
  kShapeHasCallStart = 8,
  kShapeHasRunq = 16,
  kShapeHasTag = 32,
  kShapeHasLost = 64,
  kShapeHasSamples = 128,
};

inline constexpr std::size_t kMaxVarintBytes = 10;

// Numbers near zero, of either sign, become small. Takes and gives two's complement.
constexpr std::uint64_t to_zigzag(std::uint64_t value) { return value << 1 ^ -(value >> 63); }
constexpr std::uint64_t from_zigzag(std::uint64_t code) { return code >> 1 ^ -(code & 1); }

// kUnknown has the highest zigzag code, so adding one makes it 0.
constexpr std::uint64_t to_value_code(std::int64_t value) { return to_zigzag(value) + 1; }
constexpr std::int64_t from_value_code(std::uint64_t code) {
  return static_cast<std::int64_t>(from_zigzag(code - 1));
}

}  // namespace shim
