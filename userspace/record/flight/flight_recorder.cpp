#include "record/flight/flight_recorder.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <limits>
#include <utility>

#include "base/units.hpp"
#include "formats/writer.hpp"

namespace shim {
namespace {

// Copying more than this beyond the new rows in one drain would let the rings overflow.
constexpr std::uint64_t kCatchUpRows = 8'192;
// A CPU that has gone offline never ends its row.
constexpr std::int64_t kLastRowPatienceNs = 2 * kSecond;

}  // namespace

FlightRecorder::FlightRecorder(FlightOptions options) : options_(std::move(options)) {
  // A file that is never begun is removed again.
  open_writer(next_path());
}

void FlightRecorder::use(ApplicationView& application) {
  application_ = &application;
  std::int64_t least_ns = std::numeric_limits<std::int64_t>::max();
  for (const Trigger& trigger : options_.triggers) {
    if (trigger.kind == StallKind::tag) least_ns = std::min(least_ns, trigger.limit_ns);
  }
  application.watch_requests(least_ns);
}

// An earlier run's files are never replaced.
std::string FlightRecorder::next_path() {
  const std::string& pattern = options_.path;
  const std::size_t dot = std::min(pattern.find_last_of("./"), pattern.size());
  const std::size_t stem = pattern[dot] == '.' ? dot : pattern.size();
  for (struct stat status{};; ++number_) {
    std::string path =
        fmt::format("{}-{:04}{}", pattern.substr(0, stem), number_, pattern.substr(stem));
    if (::lstat(path.c_str(), &status) != 0) return path;
  }
}

void FlightRecorder::begin(const RecordingInfo& info, const NameTable& names) {
  info_ = info;
  names_ = &names;
  history_.emplace(options_.history_bytes, info.columns.size());
  const auto on_stall = [this](const Trigger& trigger, const Stall& stall) {
    fire(fmt::format("{}: {}", trigger.text, describe(stall)), stall.start_ns - stall.unwatched_ns,
         stall.end_ns);
  };
  detector_.emplace(
      options_.triggers, names,
      StallDetector::Surroundings{info.cpus, ::getpid(), locate_task, monotonic_ns, on_stall});
  for (const auto& [reason, time_ns] : std::exchange(early_, {})) fire(reason, time_ns);
}

void FlightRecorder::write(const Row& row) {
  if (!history_ || !detector_) return;
  if (!jobs_.empty() && history_->is_full()) {
    const std::uint64_t doomed = history_->first();
    for_each_job([&](Job& job) {
      job.capture.copy_until(doomed + 1);
      return false;
    });
  }
  history_->add(row);
  detector_->see(row);
}

void FlightRecorder::consult_application() {
  if (application_ == nullptr || !detector_) return;
  for (const LongRequest& request : application_->take_long_requests()) detector_->see(request);
  for (const TriggerCall& call : application_->take_trigger_calls()) {
    // Not one from before the recording.
    if (call.time_ns < info_.start_ns) continue;
    fire(fmt::format("process {} called shim_flight_trigger", call.pid), call.time_ns);
  }
}

void FlightRecorder::note_unplaced_loss() {
  if (live_ == nullptr || !history_) return;
  const std::int64_t total = live_->unplaced_lost_events();
  if (total != unplaced_.rbegin()->second) unplaced_[monotonic_ns()] = total;
  // A file that is being written may begin before the history does.
  if (!jobs_.empty()) return;
  unplaced_.erase(unplaced_.begin(), std::prev(unplaced_.upper_bound(history_->whole_since_ns())));
}

// Such loss has no time of its own, so this may include some from a drain on either side.
std::int64_t FlightRecorder::unplaced_loss_since(std::int64_t start_ns) const {
  const std::int64_t before = std::prev(unplaced_.upper_bound(start_ns))->second;
  return std::max<std::int64_t>(unplaced_.rbegin()->second - before, 0);
}

void FlightRecorder::advance(std::int64_t now_ns) {
  if (!history_ || !detector_) return;
  consult_application();
  note_unplaced_loss();
  detector_->advance(now_ns, live_ != nullptr ? live_->open_rows(now_ns) : std::vector<Row>{});
  if (jobs_.empty()) return;
  const std::uint64_t share = kCatchUpRows / jobs_.size() + 1;
  const std::uint64_t fresh =
      history_->end() - std::exchange(rows_at_last_advance_, history_->end());
  for_each_job([&](Job& job) {
    Capture& capture = job.capture;
    capture.copy_until(std::min(history_->end(), capture.next_row() + fresh + share));
    const bool is_caught_up = capture.next_row() == history_->end();
    if (capture.has_every_row() ||
        (is_caught_up && now_ns > capture.end_ns() + kLastRowPatienceNs)) {
      conclude(job, capture.end_ns());
      return true;
    }
    const bool is_waiting = is_caught_up && now_ns >= capture.end_ns() && live_ != nullptr;
    if (is_waiting && !std::exchange(job.has_cut, true)) live_->cut();
    capture.flush(now_ns);
    return false;
  });
}

void FlightRecorder::finish(const RecordingInfo& info) {
  if (!history_) return;
  consult_application();
  note_unplaced_loss();
  for_each_job([&](Job& job) {
    job.capture.copy_until(history_->end());
    conclude(job, info.end_ns != kUnknown ? info.end_ns : job.capture.end_ns());
    return true;
  });
  options_.say(fmt::format("{} {}; {} {} written", format_count(hits_), hits_ == 1 ? "hit" : "hits",
                           files_, files_ == 1 ? "file" : "files"));
  if (failure_) throw Error(*failure_);
}

void FlightRecorder::fire(const std::string& reason, std::int64_t time_ns) {
  if (history_) return fire(reason, time_ns, time_ns);
  early_.emplace_back(reason, time_ns);
}

void FlightRecorder::fire(const std::string& reason, std::int64_t start_ns,
                          std::int64_t caught_ns) {
  if (!history_) return;
  ++hits_;
  if (files_ + std::ssize(jobs_) + failures_ >= options_.most_files) {
    if (std::exchange(has_reached_cap_, true)) return;
    return options_.warn(fmt::format(
        "no more files after {}, though hits are still counted; raise --max-files for more",
        options_.most_files));
  }
  RecordingInfo info = info_;
  info.trigger = reason;
  info.start_ns = std::max(start_ns - options_.window_ns, info_.start_ns);
  info.end_ns = std::max(caught_ns, info.start_ns) + options_.window_ns;
  if (history_->whole_since_ns() > info.start_ns) {
    options_.warn(info.warnings.emplace_back(
        fmt::format("the history lacked the first {} of this window; raise --history",
                    format_duration(history_->whole_since_ns() - info.start_ns))));
    info.start_ns = history_->whole_since_ns();
    info.end_ns = std::max(info.end_ns, info.start_ns + options_.window_ns);
  }
  const std::string path = next_path();
  options_.say(fmt::format("{}; writing {}", reason, path));
  if (jobs_.empty()) rows_at_last_advance_ = history_->end();
  try {
    jobs_.push_back({Capture(open_writer(path), std::move(info), *names_, *history_)});
  } catch (const Error& error) {
    note_failure(error);
  }
}

void FlightRecorder::conclude(Job& job, std::int64_t now_ns) {
  RecordingInfo& info = job.capture.info();
  info.unplaced_lost_events = unplaced_loss_since(info.start_ns);
  if (application_ != nullptr) application_->describe_loss(info);
  job.capture.finish(now_ns);
  ++files_;
}

// One full disk should not end days of watching.
void FlightRecorder::for_each_job(const std::function<bool(Job&)>& step) {
  jobs_.remove_if([&](Job& job) {
    try {
      return step(job);
    } catch (const Error& error) {
      note_failure(error);
      return true;
    }
  });
}

void FlightRecorder::note_failure(const Error& error) {
  options_.warn(error.what());
  failure_ = error;
  ++failures_;
}

}  // namespace shim
