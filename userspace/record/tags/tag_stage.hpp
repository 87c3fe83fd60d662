#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/live_view.hpp"
#include "model/row_buffer.hpp"
#include "model/row_sink.hpp"
#include "record/tags/application_view.hpp"
#include "record/tags/spin_hook.hpp"
#include "record/tags/tracker.hpp"

namespace shim {

struct TagOptions {
  // Whether the observer has a CPU on which to poll. If not, processes stamp their own tags.
  bool can_poll = true;
  // Whether poll() is left to another thread, through spin_hook().
  bool is_polled_elsewhere = false;
  // Counters that get a column even if no process has them when the recording begins.
  std::vector<std::string> counters;
  // A command is about to start: wait briefly for its counters before fixing the columns.
  bool expects_command = false;
  std::function<void(const std::string&)> warn;
};

// Fills in tag, tag_name and the app.* columns, splitting rows where a tag changes.
//
// While any process tags, rows are held back for two drains, until the changes that fall in them
// are known. Otherwise they pass straight through.
class TagStage final : public RowSink, public ApplicationView {
 public:
  // Make `finder` before the publisher starts, since its first search takes a while, and this on
  // the observer's CPU. `names` is the table that begin() will be given.
  TagStage(TagOptions options, Finder& finder, NameTable& names, RowSink& next);

  // Lets it bound what it keeps for rows that stay open for long.
  void use(LiveView& live) { live_ = &live; }

  // While this is true, the observer should call spin_hook().poll() whenever it would sleep.
  [[nodiscard]] bool wants_polling() const { return !tracker_.watches().empty(); }
  [[nodiscard]] bool has_processes() { return !tracker_.processes().empty(); }
  // Whether tags have come so fast since the last call that a drain now would miss many, and there
  // is room to put it off.
  bool is_in_burst();
  [[nodiscard]] SpinHook& spin_hook() { return tracker_.poller(); }

  void begin(const RecordingInfo& info, const NameTable& names) override;
  void write(const Row& row) override;
  void add(const SideEntry& entry) override;
  void advance(std::int64_t now_ns) override;
  void finish(const RecordingInfo& info) override;

  void watch_requests(std::int64_t least_ns) override { rules_.long_hold_ns = least_ns; }
  std::vector<LongRequest> take_long_requests() override;
  std::vector<TriggerCall> take_trigger_calls() override;
  [[nodiscard]] std::int64_t unseen_tags_within(std::int64_t start_ns,
                                                std::int64_t end_ns) const override;
  [[nodiscard]] const std::vector<std::string>& warnings() const override { return warnings_; }

 private:
  void begin_next();
  void check_for_new_counters();
  void preview_rows();
  void release_rows(std::int64_t until_ns);
  void release(const Row& row);
  void count_unseen(std::int64_t count, std::int64_t time_ns);
  void tidy(std::int64_t now_ns);
  TaggedProcess* process_of(const Row& row);
  void poll_now_and_then();
  [[nodiscard]] RecordingInfo with_our_columns(RecordingInfo info) const;

  TagOptions options_;
  NameTable& names_;
  RowSink& next_;
  LiveView* live_ = nullptr;
  TimelineRules rules_;
  std::vector<std::string> warnings_;
  Tracker tracker_;

  std::optional<RecordingInfo> unbegun_;  // until the columns are fixed
  std::vector<std::string> counters_;
  std::int64_t unseen_ = 0;
  std::map<std::int64_t, std::int64_t> recently_unseen_;  // by millisecond

  std::vector<SideEntry> early_entries_;  // from before the columns were fixed
  RowBuffer held_;
  RowBuffer still_held_;
  std::int64_t admitted_ns_ = 0;     // every process that had rung by then is known
  std::int64_t known_until_ns_ = 0;  // as of the last advance()
  std::int64_t released_ns_ = 0;
  std::int64_t tidied_ns_ = 0;
  unsigned steps_ = 0;
  std::size_t sightings_ = 0;  // waiting at the last is_in_burst()
  std::int64_t counted_ns_ = 0;
  bool is_flooded_ = false;  // as it then found
  std::vector<TagPiece> pieces_;
  std::vector<std::int64_t> values_;
};

}  // namespace shim
