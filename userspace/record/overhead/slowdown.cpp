#include "record/overhead/slowdown.hpp"

#include <boost/math/distributions/students_t.hpp>
#include <cmath>

namespace shim {

std::optional<Slowdown> estimate_slowdown(std::span<const TimedPair> pairs) {
  if (pairs.size() < 2) return std::nullopt;
  const auto count = static_cast<double>(pairs.size());
  const auto log_of = [](std::int64_t ns) { return std::log(static_cast<double>(ns)); };

  double plain = 0;
  double observed = 0;
  for (const TimedPair& pair : pairs) {
    if (pair.plain_ns <= 0 || pair.observed_ns <= 0) return std::nullopt;
    plain += log_of(pair.plain_ns) / count;
    observed += log_of(pair.observed_ns) / count;
  }
  const double mean = observed - plain;

  double variance = 0;
  for (const TimedPair& pair : pairs) {
    variance += std::pow(log_of(pair.observed_ns) - log_of(pair.plain_ns) - mean, 2) / (count - 1);
  }
  const double t = quantile(boost::math::students_t(count - 1), (1 + kSlowdownConfidence) / 2);
  const double margin = t * std::sqrt(variance / count);
  return Slowdown{.plain_ns = std::llround(std::exp(plain)),
                  .observed_ns = std::llround(std::exp(observed)),
                  .estimate = std::expm1(mean),
                  .low = std::expm1(mean - margin),
                  .high = std::expm1(mean + margin)};
}

}  // namespace shim
