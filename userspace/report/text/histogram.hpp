#pragma once

#include <string>
#include <vector>

#include "analysis/summary.hpp"

namespace shim {

struct Histogram {
  // Bar n holds the values from 2^(n / kBarsPerOctave) up to the next bar's.
  static constexpr int kBarsPerOctave = 4;

  std::string title;
  Distribution values;
  int first_bar = 0;
  std::vector<std::int64_t> bars;
};

// Of requests, run-queue waits, and the syscalls and interrupts that take the most time.
std::vector<Histogram> latency_histograms(const Summary& summary);

}  // namespace shim
