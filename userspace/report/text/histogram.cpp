#include "report/text/histogram.hpp"

#include <algorithm>
#include <cmath>

namespace shim {
namespace {

void add_histogram(std::vector<Histogram>& all, std::string title, const Distribution& values) {
  if (values.count() == 0) return;
  Histogram& histogram = all.emplace_back(Histogram{std::move(title), values});
  for (const auto& [ns, count] : values.bins()) {
    const auto bar = static_cast<int>(std::log2(std::max(1.0, static_cast<double>(ns))) *
                                      Histogram::kBarsPerOctave);
    if (histogram.bars.empty()) histogram.first_bar = bar;
    grown_to(histogram.bars, bar - histogram.first_bar) += count;
  }
}

void add_calls(std::vector<Histogram>& all, const Summary& summary, State state, std::size_t most) {
  auto calls = summary.by_call(state);
  std::ranges::sort(calls, std::greater{}, [](const auto& call) { return call.second->time_ns; });
  calls.resize(std::min(calls.size(), most));
  for (const auto& [name, totals] : calls) {
    add_histogram(all, std::string(name_of(state)) + " " + summary.names()[name], totals->latency);
  }
}

}  // namespace

std::vector<Histogram> latency_histograms(const Summary& summary) {
  Distribution requests;
  for (const auto& [tag, totals] : summary.by_tag()) requests.merge(totals.latency);
  Distribution waits;
  for (const auto& [cpu, totals] : summary.by_cpu()) waits.merge(totals.runq);

  std::vector<Histogram> all;
  add_histogram(all, "tagged requests", requests);
  add_histogram(all, "run-queue waits", waits);
  add_calls(all, summary, State::syscall, 6);
  add_calls(all, summary, State::fault, 1);
  add_calls(all, summary, State::irq, 2);
  add_calls(all, summary, State::softirq, 1);
  return all;
}

}  // namespace shim
