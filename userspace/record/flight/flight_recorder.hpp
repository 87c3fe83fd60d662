#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "model/live_view.hpp"
#include "model/row_sink.hpp"
#include "record/flight/capture.hpp"
#include "record/flight/flight_options.hpp"
#include "record/flight/history.hpp"
#include "record/flight/stall_detector.hpp"
#include "record/tags/application_view.hpp"

namespace shim {

// Keeps the latest rows, and writes a file around each stall that fires a trigger.
class FlightRecorder final : public RowSink {
 public:
  // Throws if the first file could not be written.
  explicit FlightRecorder(FlightOptions options);

  void use(LiveView& live) { live_ = &live; }
  void use(ApplicationView& application);

  // Writes a file around that moment, which need not have been reached yet. It may be called before
  // begin(), which waits for a command's counters.
  void fire(const std::string& reason, std::int64_t time_ns);

  void begin(const RecordingInfo& info, const NameTable& names) override;
  void write(const Row& row) override;
  void advance(std::int64_t now_ns) override;
  // Throws if a file was lost, having written all the others.
  void finish(const RecordingInfo& info) override;

 private:
  struct Job {
    Capture capture;
    bool has_cut = false;
  };

  void fire(const std::string& reason, std::int64_t start_ns, std::int64_t caught_ns);
  void consult_application();
  void note_unplaced_loss();
  [[nodiscard]] std::int64_t unplaced_loss_since(std::int64_t start_ns) const;
  std::string next_path();
  // Runs `step` on each job, and drops those for which it gives true or fails.
  void for_each_job(const std::function<bool(Job&)>& step);
  void conclude(Job& job, std::int64_t now_ns);
  void note_failure(const Error& error);

  FlightOptions options_;
  LiveView* live_ = nullptr;
  ApplicationView* application_ = nullptr;
  RecordingInfo info_;
  const NameTable* names_ = nullptr;
  std::optional<History> history_;
  std::optional<StallDetector> detector_;
  std::vector<std::pair<std::string, std::int64_t>> early_;  // fired before begin()
  std::list<Job> jobs_;
  // The running total of the loss that no row shows, by when it was found to have changed.
  std::map<std::int64_t, std::int64_t> unplaced_ = {{kUnknown, 0}};
  std::uint64_t rows_at_last_advance_ = 0;
  int number_ = 1;
  int files_ = 0;
  int failures_ = 0;
  bool has_reached_cap_ = false;
  std::int64_t hits_ = 0;
  std::optional<Error> failure_;
};

}  // namespace shim
