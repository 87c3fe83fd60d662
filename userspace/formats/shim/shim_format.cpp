#include "formats/shim/shim_format.hpp"

#include <zlib.h>

namespace shim {

std::uint32_t chunk_crc(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::uint32_t header_crc_of(const ChunkHeader& header) {
  return chunk_crc({reinterpret_cast<const char*>(&header), offsetof(ChunkHeader, header_crc)});
}

std::uint64_t VarintReader::long_number() {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64 && next_ != end_; shift += 7) {
    const auto byte = static_cast<unsigned char>(*next_++);
    value |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  throw MalformedChunk{};
}

std::string_view VarintReader::bytes() {
  const std::uint64_t length = number();
  if (length > static_cast<std::uint64_t>(end_ - next_)) throw MalformedChunk{};
  next_ += length;
  return {next_ - length, length};
}

}  // namespace shim
