#include "formats/reader.hpp"

#include <fmt/core.h>

#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "base/error.hpp"
#include "formats/coverage.hpp"
#include "formats/csv/csv_encoding.hpp"
#include "formats/csv/csv_fields.hpp"
#include "formats/csv/csv_source.hpp"
#include "formats/shim/shim_source.hpp"
#include "formats/sorted_source.hpp"

namespace shim {
namespace {

struct RowsOutOfOrder {};

class DiscardingSink final : public RowSink {
 public:
  void begin(const RecordingInfo& /*info*/, const NameTable& /*names*/) override {}
  void write(const Row& /*row*/) override {}
  void finish(const RecordingInfo& /*info*/) override {}
};

// Replaces kRoundedCallStart with the start of the call's first row, where that was seen.
class CallStartRepair {
 public:
  Row repaired(Row row, std::int64_t gap_count) {
    // A call may have ended in a gap, and another begun.
    if (std::exchange(gap_count_, gap_count) != gap_count) open_calls_.clear();
    if (row.call_start_ns == kUnknown) return row;
    const bool of_task = is_task_time(row.state) && row.tid != kNoId;
    const Key key{of_task ? row.tid : kNoId, of_task ? kNoId : row.cpu, row.state, row.detail};
    const auto call = open_calls_.try_emplace(key, kUnknown).first;
    if (row.call_start_ns != kRoundedCallStart) call->second = row.call_start_ns;
    row.call_start_ns = call->second;
    if (row.end_reason == EndReason::returned || row.end_reason == EndReason::exited) {
      open_calls_.erase(call);
    }
    return row;
  }

 private:
  using Key = std::tuple<std::int32_t, std::int32_t, State, NameId>;  // tid or CPU, and the call

  std::map<Key, std::int64_t> open_calls_;
  std::int64_t gap_count_ = 0;
};

}  // namespace

// Each pass assumes that the file is as we wrote it, until one learns otherwise and starts over.
class Reader::Passes {
 public:
  explicit Passes(const std::string& path) : file_(InputFile::open(path)) {
    is_shim_ = looks_like_shim(file_) || (path.ends_with(".shim") && holds_binary());
    if (!is_shim_) file_ = as_utf8_text(std::move(file_));
    if (path != "-") sidecar_path_ = path + std::string(kSidecarSuffix);
  }

  ReadReport read(RowSink& sink) {
    DiscardingSink discarding;
    RowSink& nowhere = discarding;
    if (!is_shim_ && !settled_info_) read_restarting([&]() -> RowSink& { return nowhere; });
    bool begun = false;
    return read_restarting([&]() -> RowSink& {
      if (std::exchange(begun, true)) {
        throw Error(file_.name() + " changed while it was being read", "try again");
      }
      return sink;
    });
  }

  ReadReport read_restarting(const std::function<RowSink&()>& fresh_sink) {
    for (;;) {
      try {
        return pass(fresh_sink);
      } catch (const RowsOutOfOrder&) {
        sort_ = true;
      } catch (const RoundedTimes& rounded) {
        repair_ = rounded.assumption;
      }
    }
  }

  void watch(const std::function<void(int, double)>& on_progress) {
    file_.watch([this, on_progress](double share) { on_progress(passes_begun_, share); });
  }

  [[nodiscard]] const NameTable& names() const { return names_; }

 private:
  [[nodiscard]] bool holds_binary() const {
    return file_.read_at(0, 4096).find('\0') != std::string::npos;
  }

  std::unique_ptr<RowSource> open_source() {
    if (is_shim_) return open_shim_source(file_, names_);
    auto source = open_csv_source(file_, sidecar_path_, names_, !repair_.empty());
    return sort_ ? sort_rows(std::move(source)) : std::move(source);
  }

  ReadReport pass(const std::function<RowSink&()>& fresh_sink) {
    ++passes_begun_;
    const auto source = open_source();
    RowSink& sink = fresh_sink();
    const bool settled =
        settled_info_ && settled_info_->columns.size() == source->info().columns.size();
    sink.begin(settled ? *settled_info_ : source->info(), names_);

    ReadReport report;
    Coverage coverage;
    report.rows = deliver(*source, coverage, sink);
    if (!repair_.empty()) report.assumptions.push_back(repair_);
    const bool rows_are_missing = source->conclude(report);
    coverage.conclude(report, rows_are_missing);
    if (!report.info.complete) {
      report.missing.emplace_back(
          "the recording did not end in order, or is still running: its end is missing");
    }
    settled_info_ = report.info;
    sink.finish(report.info);
    return report;
  }

  std::int64_t deliver(RowSource& source, Coverage& coverage, RowSink& sink) const {
    const bool may_be_unsorted = !is_shim_ && !sort_;
    const bool repairing = !repair_.empty();
    OrderAcrossCpus order;
    CallStartRepair calls;
    std::int64_t rows = 0;
    for (const Row* row = nullptr; (row = source.next()) != nullptr; ++rows) {
      const bool follows = coverage.add(*row);
      if (may_be_unsorted && !(follows && order.holds_for(*row))) throw RowsOutOfOrder{};
      if (!follows) throw overlap(*row, source.place());
      if (repairing) {
        sink.write(calls.repaired(*row, coverage.gap_count()));
      } else {
        sink.write(*row);
      }
    }
    return rows;
  }

  [[nodiscard]] Error overlap(const Row& row, std::int64_t place) const {
    return {fmt::format("{}, {} {}: the row at start_ns {} overlaps another of CPU {}, so rows "
                        "were repeated or their times rounded or edited",
                        file_.name(), is_shim_ ? "row" : "line", place, row.start_ns, row.cpu),
            "use the file as it was recorded"};
  }

  InputFile file_;
  std::string sidecar_path_;
  bool is_shim_ = false;
  NameTable names_;

  int passes_begun_ = 0;
  bool sort_ = false;
  std::string repair_;  // why times need it, if they do
  std::optional<RecordingInfo> settled_info_;
};

Reader::Reader(const std::string& path) : passes_(std::make_unique<Passes>(path)) {}

Reader::~Reader() = default;

ReadReport Reader::read(RowSink& sink) { return passes_->read(sink); }

ReadReport Reader::read_restarting(const std::function<RowSink&()>& fresh_sink) {
  return passes_->read_restarting(fresh_sink);
}

void Reader::watch(const std::function<void(int, double)>& on_progress) {
  passes_->watch(on_progress);
}

const NameTable& Reader::names() const { return passes_->names(); }

}  // namespace shim
