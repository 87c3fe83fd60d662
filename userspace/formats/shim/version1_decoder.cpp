#include "formats/shim/version1_decoder.hpp"

#include <algorithm>

#include "formats/description.hpp"
#include "formats/shim/shim_format.hpp"

namespace shim {

namespace {

// A payload's sections, in order. One more follows for each value column.
enum Version1Section : std::uint8_t {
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

// A shape's flags say which sections hold more about each of its rows.
enum Version1Flag : std::uint8_t {
  kShapeResumed = 1,
  kShapeStartsCall = 2,  // call_start_ns equals start_ns
  kShapeHasStart = 4,    // start_ns is not the end of the CPU's previous row in this chunk
  kShapeHasCallStart = 8,
  kShapeHasRunq = 16,
  kShapeHasTag = 32,
  kShapeHasLost = 64,
  kShapeHasSamples = 128,
};

}  // namespace

Version1Decoder::Version1Decoder(std::string_view payload, NameTable& names) {
  for (VarintReader sections(payload); !sections.empty();) {
    if (streams_.size() == kFirstValueSection + kMaxValueColumns) throw MalformedChunk{};
    const std::string_view section = sections.bytes();
    if (streams_.size() == kDescriptionSection) description_ = section;
    streams_.emplace_back(section);
  }
  if (streams_.size() < kFirstValueSection) throw MalformedChunk{};
  values_.resize(streams_.size() - kFirstValueSection);
  read_shapes(names);
}

void Version1Decoder::read_shapes(NameTable& names) {
  std::vector<NameId> ids;
  for (VarintReader& section = streams_[kNamesSection]; !section.empty();) {
    if (ids.size() == 3 * kMaxChunkRows) throw MalformedChunk{};
    ids.push_back(names.intern(section.bytes()));
  }
  for (VarintReader& section = streams_[kShapesSection]; !section.empty();) {
    if (shapes_.size() == kMaxChunkRows) throw MalformedChunk{};
    auto& [row, flags] = shapes_.emplace_back();
    flags = section.number_below(0x100);
    row.resumed = (flags & kShapeResumed) != 0;
    row.cpu = static_cast<std::int32_t>(section.number_below(kMaxRecordedCpus));
    row.state = static_cast<State>(section.number_below(kStateNames.size()));
    row.quality = static_cast<Quality>(section.number_below(kQualityNames.size()));
    row.end_reason = static_cast<EndReason>(section.number_below(kEndReasonNames.size()));
    for (auto* id : {&row.pid, &row.tid, &row.charged_tid, &row.waker_tid, &row.waker_cpu}) {
      *id = static_cast<std::int32_t>(section.number_below((1ULL << 31) + 1) - 1);
    }
    for (NameId* name : {&row.comm, &row.detail, &row.tag_name}) {
      *name = ids[section.number_below(ids.size())];
    }
    row.values = values_;
    cpu_end_ns_.resize(std::max<std::size_t>(cpu_end_ns_.size(), row.cpu + 1));
  }
}

const Row& Version1Decoder::next() {
  auto& [row, flags] = shapes_[streams_[kShapeIndexSection].number_below(shapes_.size())];
  std::uint64_t start_ns = cpu_end_ns_[row.cpu];
  if ((flags & kShapeHasStart) != 0) start_ns += from_zigzag(streams_[kStartSection].number());
  const std::uint64_t duration_ns = streams_[kDurationSection].number();
  if ((start_ns | duration_ns) >= kMaxTimeNs) throw MalformedChunk{};
  cpu_end_ns_[row.cpu] = start_ns + duration_ns;

  row.start_ns = static_cast<std::int64_t>(start_ns);
  row.duration_ns = static_cast<std::int64_t>(duration_ns);
  row.call_start_ns = (flags & kShapeStartsCall) != 0 ? row.start_ns : kUnknown;
  if (flags >= kShapeHasCallStart) read_rare_fields(flags, row);
  std::size_t section = kFirstValueSection;
  for (std::int64_t& value : values_) value = from_value_code(streams_[section++].number());
  return row;
}

void Version1Decoder::read_rare_fields(unsigned flags, Row& row) {
  if ((flags & kShapeHasCallStart) != 0) {
    const std::uint64_t start_ns = row.start_ns - from_zigzag(streams_[kCallStartSection].number());
    if (start_ns >= kMaxTimeNs) throw MalformedChunk{};
    row.call_start_ns = static_cast<std::int64_t>(start_ns);
  }
  if ((flags & kShapeHasRunq) != 0) {
    row.runq_ns = static_cast<std::int64_t>(streams_[kRunqSection].number_below(kMaxTimeNs));
  }
  if ((flags & kShapeHasTag) != 0) {
    row.tag = previous_tag_ += from_zigzag(streams_[kTagSection].number());
  }
  if ((flags & kShapeHasLost) != 0) {
    row.lost_events = static_cast<std::int64_t>(streams_[kLostSection].number_below(kMaxTimeNs));
  }
  if ((flags & kShapeHasSamples) != 0) {
    VarintReader& section = streams_[kSampleSection];
    row.samples = section.number_below(1ULL << 32);
    row.cpc = static_cast<std::int32_t>(section.number_below((1ULL << 31) + 1) - 1);
  }
}

}  // namespace shim
