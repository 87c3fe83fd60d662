#include "formats/shim/shim_format.hpp"

#include <zlib.h>

namespace shim {

std::uint32_t chunk_crc(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::uint32_t header_crc_of(const ChunkHeader& header) {
  return chunk_crc({reinterpret_cast<const char*>(&header), offsetof(ChunkHeader, header_crc)});
}

}  // namespace shim
