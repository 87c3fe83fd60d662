#include "formats/shim/chunk_encoder.hpp"

#include <algorithm>
#include <cstdlib>
#include <new>
#include <utility>

#include "formats/shim/shim_format.hpp"

namespace shim {
namespace {

constexpr std::size_t kMaxShapeBytes = 64;
constexpr std::size_t kMaxStreamBytesPerRow = kMaxVarintBytes;
// With these shares of kMaxChunkBytes, the rest is enough for a description and one row's names.
constexpr std::size_t kNumberBudgetBytes = kMaxChunkBytes / 2;
constexpr std::size_t kNameBudgetBytes = kMaxChunkBytes / 8;
constexpr int kShapeSlotBits = 16;
static_assert(std::size_t{1} << kShapeSlotBits >= 2 * kMaxChunkRows);

std::size_t worst_row_bytes(std::size_t columns) {
  return kMaxShapeBytes + (kFirstValueSection + columns) * kMaxStreamBytesPerRow;
}

char* put_varint(char* at, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) *at++ = static_cast<char>(value | 0x80);
  *at++ = static_cast<char>(value);
  return at;
}

void append_with_length(std::string& to, std::string_view bytes) {
  std::array<char, kMaxVarintBytes> length{};
  to.append(length.data(), put_varint(length.data(), bytes.size())).append(bytes);
}

std::uint64_t two_halves(std::uint32_t low, std::uint32_t high) {
  return low | std::uint64_t{high} << 32;
}

std::uint32_t id_code(std::int32_t id) { return static_cast<std::uint32_t>(id) + 1; }

std::uint64_t difference_code(std::uint64_t a, std::uint64_t b) { return to_zigzag(a - b); }

}  // namespace

inline void ChunkEncoder::Stream::put(std::uint64_t value) { next_ = put_varint(next_, value); }

std::string_view ChunkEncoder::Stream::take() { return {first_, std::exchange(next_, first_)}; }

ChunkEncoder::ChunkEncoder(const NameTable& names, std::size_t columns)
    : names_(names),
      max_rows_(std::min(kMaxChunkRows, kNumberBudgetBytes / worst_row_bytes(columns))),
      row_limit_(max_rows_),
      // Left untouched, so that only the little that rows really need becomes resident.
      room_(static_cast<char*>(std::malloc(kNumberBudgetBytes)), std::free),
      shape_slots_(std::size_t{1} << kShapeSlotBits) {
  if (!room_) throw std::bad_alloc();
  char* room = room_.get();
  for (std::size_t section = 0; section < kFirstValueSection + columns; ++section) {
    streams_.emplace_back(room);
    room += max_rows_ * (section == kShapesSection ? kMaxShapeBytes : kMaxStreamBytesPerRow);
  }
}

inline unsigned ChunkEncoder::put_optional_fields(const Row& row) {
  unsigned flags = row.resumed ? kShapeResumed : 0;
  const auto put = [&](ShapeFlag flag, ChunkSection section, std::uint64_t code) {
    flags |= flag;
    streams_[section].put(code);
  };
  const auto cpu = static_cast<std::size_t>(row.cpu);
  if (cpu >= cpu_end_ns_.size()) cpu_end_ns_.resize(cpu + 1);
  if (const auto end_ns = std::exchange(cpu_end_ns_[cpu], row.end_ns()); row.start_ns != end_ns) {
    put(kShapeHasStart, kStartSection, difference_code(row.start_ns, end_ns));
  }
  if (row.call_start_ns == row.start_ns) {
    flags |= kShapeStartsCall;
  } else if (row.call_start_ns != kUnknown) {
    put(kShapeHasCallStart, kCallStartSection, difference_code(row.start_ns, row.call_start_ns));
  }
  if (row.runq_ns != kUnknown) put(kShapeHasRunq, kRunqSection, row.runq_ns);
  if (row.tag != 0) {
    put(kShapeHasTag, kTagSection, difference_code(row.tag, std::exchange(previous_tag_, row.tag)));
  }
  if (row.lost_events != kUnknown) put(kShapeHasLost, kLostSection, row.lost_events);
  if (row.samples != 0 || row.cpc != kNoId) {
    put(kShapeHasSamples, kSampleSection, row.samples);
    put(kShapeHasSamples, kSampleSection, id_code(row.cpc));
  }
  return flags;
}

inline std::size_t ChunkEncoder::find_shape(const Row& row, unsigned flags) {
  const unsigned kinds = static_cast<unsigned>(row.state) |
                         static_cast<unsigned>(row.quality) << 8 |
                         static_cast<unsigned>(row.end_reason) << 16 | flags << 24;
  const std::uint64_t a = two_halves(kinds, row.detail);
  const std::uint64_t b = two_halves(row.tid, row.cpu);
  const std::uint64_t c = two_halves(row.pid, row.comm);
  const std::uint64_t d = two_halves(row.charged_tid, row.tag_name);
  const std::uint64_t e = two_halves(row.waker_tid, row.waker_cpu);
  const std::uint64_t hash = a * 0x9e3779b97f4a7c15 + b * 0xc2b2ae3d27d4eb4f +
                             c * 0x165667b19e3779f9 + d * 0xd6e8feb86659fd93 +
                             e * 0xff51afd7ed558ccd;
  // The slot number wraps with its type. At most half of the slots are ever taken.
  for (std::uint16_t slot = hash >> (64 - kShapeSlotBits);; ++slot) {
    const std::size_t entry = shape_slots_[slot];
    if (entry == 0) {
      shapes_.push_back({a, b, c, d, e});
      shape_slots_[slot] = shapes_.size();
      put_shape(row, flags);
      return shapes_.size() - 1;
    }
    const ShapeKey& key = shapes_[entry - 1];
    if (((key[0] ^ a) | (key[1] ^ b) | (key[2] ^ c) | (key[3] ^ d) | (key[4] ^ e)) == 0) {
      return entry - 1;
    }
  }
}

void ChunkEncoder::add(const Row& row) {
  streams_[kShapeIndexSection].put(find_shape(row, put_optional_fields(row)));
  streams_[kDurationSection].put(row.duration_ns);
  std::size_t section = kFirstValueSection;
  for (const std::int64_t value : row.values) streams_[section++].put(to_value_code(value));
  ++rows_;
}

void ChunkEncoder::put_shape(const Row& row, unsigned flags) {
  Stream& shapes = streams_[kShapesSection];
  shapes.put(flags);
  shapes.put(row.cpu);
  shapes.put(static_cast<unsigned>(row.state));
  shapes.put(static_cast<unsigned>(row.quality));
  shapes.put(static_cast<unsigned>(row.end_reason));
  for (const auto id : {row.pid, row.tid, row.charged_tid, row.waker_tid, row.waker_cpu}) {
    shapes.put(id_code(id));
  }
  for (const NameId name : {row.comm, row.detail, row.tag_name}) shapes.put(find_name(name));
}

std::size_t ChunkEncoder::find_name(NameId id) {
  const auto [entry, added] = name_numbers_.try_emplace(id, name_numbers_.size());
  if (added) append_with_length(name_section_, names_[id]);
  if (name_section_.size() > kNameBudgetBytes) row_limit_ = 0;
  return entry->second;
}

std::string_view ChunkEncoder::take_payload(std::string_view description) {
  payload_.clear();
  append_with_length(payload_, description);
  append_with_length(payload_, name_section_);
  for (Stream& stream : std::span(streams_).subspan(kShapesSection)) {
    append_with_length(payload_, stream.take());
  }

  rows_ = 0;
  row_limit_ = max_rows_;
  previous_tag_ = 0;
  name_section_.clear();
  name_numbers_.clear();
  shapes_.clear();
  std::fill(shape_slots_.begin(), shape_slots_.end(), 0);
  std::fill(cpu_end_ns_.begin(), cpu_end_ns_.end(), 0);
  return payload_;
}

}  // namespace shim
