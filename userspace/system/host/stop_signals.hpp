#pragma once

#include <csignal>
#include <utility>
#include <vector>

namespace shim {

// While one lives, SIGINT, SIGTERM and SIGHUP ask for an orderly end, and SIGPIPE and SIGXFSZ are
// ignored, so that the write fails instead. Sleeps and polls return early; other calls restart.
// Instances may nest, and then share what was received.
class StopSignals {
 public:
  StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals();

  // The latest of those signals, or 0. It costs one load, so a spin loop may ask.
  [[nodiscard]] int received() const noexcept;

 private:
  std::vector<std::pair<int, struct sigaction>> previous_;
};

}  // namespace shim
