// An input that starts like a .shim file is read as one. Since checksums stop almost every change
// to such a file, any other input is one byte and a payload, and gets a valid chunk around it. The
// byte's lowest bit chooses the version, and the others are the count of rows.
#include <zstd.h>

#include <algorithm>
#include <string>

#include "check_reading.hpp"
#include "formats/shim/shim_format.hpp"

namespace {

std::string as_chunk(std::uint8_t first, std::string_view payload) {
  std::string stored(ZSTD_compressBound(payload.size()), '\0');
  stored.resize(ZSTD_compress(stored.data(), stored.size(), payload.data(), payload.size(), 1));
  shim::ChunkHeader header{.version = static_cast<std::uint16_t>(1 + first % 2),
                           .flags = shim::ChunkHeader::kLast,
                           .rows = first / 2U,
                           .unpacked_bytes = static_cast<std::uint32_t>(payload.size()),
                           .stored_bytes = static_cast<std::uint32_t>(stored.size()),
                           .payload_crc = shim::chunk_crc(stored)};
  std::copy(shim::kChunkMagic.begin(), shim::kChunkMagic.end(), header.magic.begin());
  header.header_crc = shim::header_crc_of(header);
  return std::string(reinterpret_cast<const char*>(&header), sizeof header) + stored;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  if (input.empty() || input.starts_with(shim::kChunkMagic)) {
    shim::check_reading(input);
  } else {
    shim::check_reading(as_chunk(data[0], input.substr(1)));
  }
  return 0;
}
