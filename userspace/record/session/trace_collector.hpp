#pragma once

#include <vector>

#include "record/attribution/evidence_reader.hpp"
#include "record/attribution/trace_attribution.hpp"
#include "record/session/collector.hpp"
#include "record/session/ring_merge.hpp"

namespace shim {

// Trace mode: drains the rings.
class TraceCollector final : public Collector {
 public:
  TraceCollector(const Publisher& publisher, const CpuList& cpus, TimelineSettings settings);

  Progress drain(std::int64_t now_ns) override;
  void finish() override;
  Timeline& timeline(std::size_t index) override { return cpus_[index].timeline(); }
  Row open_row(std::size_t index, std::int64_t now_ns) override {
    return cpus_[index].open_row(now_ns);
  }
  [[nodiscard]] std::int64_t placed_skips() const override { return skipped_.placed; }

 private:
  std::int64_t run(std::int64_t until_ns, std::int64_t budget);

  const Publisher* publisher_;
  RingMerge merge_;
  SkippedHooks skipped_;
  EvidenceReader evidence_;
  std::vector<TraceAttribution> cpus_;
};

}  // namespace shim
