#include <algorithm>
#include <memory>
#include <vector>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "counters/meter/region_meter.hpp"
#include "library/c_boundary.hpp"
#include "shimobserve/meter.h"
#include "system/pmu/counter_plan.hpp"

struct shim_meter {
  explicit shim_meter(std::vector<shim::Event> list) : regions(std::move(list)) {}

  shim::RegionMeter regions;
  std::vector<shim_meter_event> events;
  double cost_ns = 0;
};

namespace shim {
namespace {

constexpr const char* kDefaultMeterEvents =
    "instructions,branches,cycles,ref-cycles,task-clock,branch-misses,cache-misses";
constexpr const char* kNullMeter = "the meter is NULL; check what shim_meter_open returned";
constexpr shim_count kNoCount = {-1, -1, 0, SHIM_NOT_COUNTED};

shim_count to_c_count(const Count& count) noexcept {
  const auto raw = static_cast<std::int64_t>(count.raw);
  if (count.whole()) return {raw, raw, 1, SHIM_COUNTED};
  const auto scaled = count.scaled();
  if (!scaled) return kNoCount;
  return {static_cast<std::int64_t>(*scaled), raw, count.running_share(), SHIM_MULTIPLEXED};
}

int meter_failure(const char* problem) noexcept {
  set_last_error(problem);
  return -1;
}

std::int64_t median_or_none(std::vector<std::int64_t> values) {
  if (values.empty()) return -1;
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

void describe_meter_events(shim_meter& meter) {
  for (const Event& event : meter.regions.events()) {
    const char* method = meter.regions.is_direct(meter.events.size()) ? "direct" : "read";
    meter.events.push_back({event.name.c_str(), name_of(event.levels).data(),
                            event.why_not.empty() ? method : "", event.why_not.c_str(), -1});
  }
}

// Measures empty regions through the public calls, as a user's will be. It also takes the page
// faults of their first use.
void calibrate_meter(shim_meter& meter) {
  constexpr int kBatches = 9;
  constexpr int kPairsInBatch = 16;
  std::vector<shim_count> counts(meter.events.size());
  std::vector<std::vector<std::int64_t>> overheads(counts.size());
  std::vector<std::int64_t> batch_ns;
  for (int batch = 0; batch < kBatches; ++batch) {
    const std::int64_t start_ns = monotonic_ns();
    for (int pair = 0; pair < kPairsInBatch; ++pair) {
      shim_meter_begin(&meter);
      shim_meter_end(&meter, counts.data(), counts.size());
    }
    batch_ns.push_back(monotonic_ns() - start_ns);
    for (std::size_t i = 0; i < counts.size(); ++i) {
      if (counts[i].status == SHIM_COUNTED) overheads[i].push_back(counts[i].value);
    }
  }
  meter.cost_ns = static_cast<double>(median_or_none(batch_ns)) / kPairsInBatch;
  for (std::size_t i = 0; i < counts.size(); ++i) {
    meter.events[i].overhead = median_or_none(overheads[i]);
  }
}

}  // namespace
}  // namespace shim

shim_meter* shim_meter_open(const char* events) {
  using namespace shim;
  return at_c_boundary<shim_meter*>(nullptr, [&] {
    std::vector<Event> list =
        parse_events(events != nullptr ? events : kDefaultMeterEvents, Levels::user);
    if (list.empty()) throw usage_error("the event list is empty", "pass NULL for the defaults");
    require_countable(0, Follow::nobody);
    auto meter = std::make_unique<shim_meter>(std::move(list));
    describe_meter_events(*meter);
    calibrate_meter(*meter);
    return meter.release();
  });
}

void shim_meter_close(shim_meter* meter) { delete meter; }

// Not inlined, so that calibration pays what a caller does.
[[gnu::noinline]] int shim_meter_begin(shim_meter* meter) {
  const char* problem = meter != nullptr ? meter->regions.begin() : shim::kNullMeter;
  return problem == nullptr ? 0 : shim::meter_failure(problem);
}

[[gnu::noinline]] int shim_meter_end(shim_meter* meter, shim_count* counts, size_t size) {
  const char* problem = meter != nullptr ? meter->regions.end() : shim::kNullMeter;
  const size_t known = problem == nullptr ? meter->events.size() : 0;
  for (size_t i = 0; counts != nullptr && i < size; ++i) {
    counts[i] = i < known ? shim::to_c_count(meter->regions.count(i)) : shim::kNoCount;
  }
  return problem == nullptr ? 0 : shim::meter_failure(problem);
}

size_t shim_meter_size(const shim_meter* meter) {
  return meter != nullptr ? meter->events.size() : 0;
}

const shim_meter_event* shim_meter_describe(const shim_meter* meter, size_t index) {
  if (index < shim_meter_size(meter)) return &meter->events[index];
  shim::set_last_error(meter == nullptr ? shim::kNullMeter
                                        : "there is no such event; stay below shim_meter_size()");
  return nullptr;
}

double shim_meter_cost_ns(const shim_meter* meter) {
  return meter != nullptr ? meter->cost_ns : -1;
}
