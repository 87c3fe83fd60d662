#include "analysis/series.hpp"

#include <utility>

namespace shim {

void Series::add(std::int64_t ns) {
  constexpr std::size_t kMostBatches = 16;
  if (batches_.empty() || batches_.back().count() == batch_size_) {
    if (batches_.size() == kMostBatches) {
      std::vector<Distribution> pairs(kMostBatches / 2);
      for (std::size_t i = 0; i < kMostBatches; ++i) pairs[i / 2].merge(batches_[i]);
      batches_ = std::move(pairs);
      batch_size_ *= 2;
    }
    batches_.emplace_back();
  }
  batches_.back().add(ns);
}

Distribution Series::whole() const {
  Distribution all;
  for (const Distribution& batch : batches_) all.merge(batch);
  return all;
}

void SeriesCollector::write(const Row& row) {
  health_.add(row);
  const TaskId task = tasks_.of(row);
  const bool selected = selector_.selects(row, task == kNoTask ? Task{} : tasks_[task]);
  if (const Request* request = episodes_.step(row, task, selected).request) add_request(*request);
  if (!selected) return;
  if (const auto call = returned_call(row)) add_call(*call);
  if (const auto wait = runq_wait_before(row)) {
    series_[{SeriesKey::Kind::runq}].add(wait->duration_ns());
  }
}

void SeriesCollector::add_call(const Call& call) {
  using Kind = SeriesKey::Kind;
  if (!is_call(call.state)) return;
  Series*& series = calls_[std::uint64_t{call.name} << 8 | static_cast<std::uint8_t>(call.state)];
  if (series == nullptr) {
    Kind kind = call.state == State::irq ? Kind::irq : Kind::softirq;
    if (call.state == State::syscall) kind = Kind::syscall;
    if (call.state == State::fault) kind = Kind::fault;
    series = &series_[{kind, (*names_)[call.name]}];
  }
  series->add(call.latency_ns());
}

void SeriesCollector::add_request(const Request& request) {
  if (!request.complete || !request.selected) return;
  series_[{SeriesKey::Kind::requests}].add(request.duration_ns());
  // With more tags than this they number the requests, and say nothing about their kind.
  constexpr std::size_t kMostTagSeries = 1000;
  const SeriesKey key{SeriesKey::Kind::tag, request.name == kNoName ? std::to_string(request.tag)
                                                                    : (*names_)[request.name]};
  if (!series_.contains(key) && ++tag_series_ > kMostTagSeries) return;
  series_[key].add(request.duration_ns());
}

void SeriesCollector::finish(const RecordingInfo& info) {
  health_.info = info;
  episodes_.for_each_open_request([&](TaskId, const Request& open) { add_request(open); });
}

}  // namespace shim
