#pragma once

#include <cstdint>

#include "record/attribution/timeline.hpp"

namespace shim {

// Turns the records of the wakeup and delay signals into entries of the side tables.
class EvidenceReader final : public AnnotationReader {
 public:
  explicit EvidenceReader(const TimelineSettings& settings)
      : sink_(settings.sink),
        labels_(settings.labels),
        clock_offset_ns_(settings.clock_offset_ns) {}

  void take(const Transition& annotation, int cpu, const shim_context& context) override;

 private:
  void add_wakeup(const Transition& annotation, int cpu);
  void add_span(AnnotationKind kind, const shim_span& span, int cpu);

  RowSink* sink_;
  Labels* labels_;
  std::int64_t clock_offset_ns_;
};

}  // namespace shim
