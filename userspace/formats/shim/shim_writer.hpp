#pragma once

#include <zstd.h>

#include <array>
#include <cstdint>
#include <memory>
#include <string>

#include "formats/output_file.hpp"
#include "formats/shim/chunk_encoder.hpp"
#include "model/row_sink.hpp"

namespace shim {

// Writes a .shim file; see open_writer().
class ShimWriter final : public RowSink {
 public:
  explicit ShimWriter(const std::string& path, Replace replace = Replace::at_start);
  ~ShimWriter() override;

  void begin(const RecordingInfo& info, const NameTable& names) override;
  void write(const Row& row) override;
  void add(const SideEntry& entry) override;
  void advance(std::int64_t now_ns) override;
  void finish(const RecordingInfo& info) override;

 private:
  void write_chunk(std::uint16_t flags = 0);

  OutputFile file_;
  std::unique_ptr<ZSTD_CCtx, std::size_t (*)(ZSTD_CCtx*)> compressor_;
  std::unique_ptr<ChunkEncoder> encoder_;
  std::string description_;
  std::string chunk_;
  std::int64_t origin_ns_ = 0;
  std::int64_t rows_written_ = 0;
  std::array<std::int64_t, std::variant_size_v<SideEntry>> entries_{};  // by table
  std::uint32_t chunks_written_ = 0;
  std::int64_t pending_since_ns_ = kUnknown;
};

}  // namespace shim
