#include "formats/shim/shim_writer.hpp"

#include <algorithm>
#include <cstring>
#include <new>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/units.hpp"
#include "formats/description.hpp"
#include "formats/shim/shim_format.hpp"
#include "model/schema.hpp"

namespace shim {
namespace {

// Durations are mostly noise, in which higher levels search longer and find no more.
constexpr int kCompressionLevel = 1;
// Leaves room within the promised second for the time between two calls of advance().
constexpr std::int64_t kLongestPendingNs = 400 * kMillisecond;

}  // namespace

ShimWriter::ShimWriter(const std::string& path, Replace replace)
    : file_(path, replace, Secrets::possible), compressor_(ZSTD_createCCtx(), ZSTD_freeCCtx) {
  if (!compressor_) throw std::bad_alloc();
}

ShimWriter::~ShimWriter() {
  try {
    if (encoder_ && !encoder_->empty() && !file_.is_draft()) write_chunk();
  } catch (const Error&) {
    // Only an unfinished recording has rows left here, and its first error is the one to tell.
  }
}

void ShimWriter::begin(const RecordingInfo& info, const NameTable& names) {
  encoder_ = std::make_unique<ChunkEncoder>(names, info.columns.size());
  description_ = format_description(unfinished_description(info));
  origin_ns_ = info.start_ns;
  if (!info.has_tasks) file_.make_public();
  file_.start();
  write_chunk();
}

void ShimWriter::write(const Row& row) {
  if (encoder_->add(row)) write_chunk();
}

void ShimWriter::add(const SideEntry& entry) {
  if (may_hold_secret(entry)) file_.make_private();
  ++entries_[entry.index()];
  if (encoder_->add(entry)) write_chunk();
}

void ShimWriter::advance(std::int64_t now_ns) {
  if (encoder_->empty()) return;
  if (pending_since_ns_ == kUnknown) pending_since_ns_ = now_ns;
  if (now_ns - pending_since_ns_ >= kLongestPendingNs) write_chunk();
}

void ShimWriter::finish(const RecordingInfo& info) {
  // The last chunk holds no rows, so that truncating it costs none.
  if (!encoder_->empty()) write_chunk();
  Description description{info, rows_written_};
  description.info.start_ns = origin_ns_;
  for (std::size_t table = 0; table < entries_.size(); ++table) {
    if (entries_[table] == 0) continue;
    description.tables.push_back({std::string(kSideTableNames[table]), entries_[table]});
  }
  description_ = format_description(description);
  write_chunk(ChunkHeader::kLast);
  file_.make_public();
  file_.commit();
}

void ShimWriter::write_chunk(std::uint16_t flags) {
  ChunkHeader header{.flags = flags,
                     .rows = static_cast<std::uint32_t>(encoder_->rows()),
                     .recording_start_ns = origin_ns_,
                     .sequence = chunks_written_++};
  std::copy(kChunkMagic.begin(), kChunkMagic.end(), header.magic.begin());
  rows_written_ += header.rows;
  pending_since_ns_ = kUnknown;

  const std::string_view payload = encoder_->take_payload(description_);
  const std::size_t room = ZSTD_compressBound(payload.size());
  if (room > kMaxChunkBytes) {
    throw Error("names too long for a .shim chunk of " + format_size(kMaxChunkBytes),
                "write CSV instead");
  }
  if (chunk_.size() < sizeof header + room) chunk_.resize(sizeof header + room);
  char* const stored = chunk_.data() + sizeof header;
  const std::size_t stored_bytes = ZSTD_compressCCtx(
      compressor_.get(), stored, room, payload.data(), payload.size(), kCompressionLevel);
  if (ZSTD_isError(stored_bytes) != 0) {
    throw Error(std::string("cannot compress: ") + ZSTD_getErrorName(stored_bytes),
                "write CSV instead");
  }

  header.unpacked_bytes = payload.size();
  header.stored_bytes = stored_bytes;
  header.payload_crc = chunk_crc({stored, stored_bytes});
  header.header_crc = header_crc_of(header);
  std::memcpy(chunk_.data(), &header, sizeof header);
  file_.append({chunk_.data(), sizeof header + stored_bytes});
}

}  // namespace shim
