#pragma once

#include <cstdint>
#include <deque>
#include <limits>
#include <map>
#include <vector>

#include "model/row.hpp"

namespace shim {

// A thread's tag became `tag` through `calls` calls of shim_tag, all within the window from
// earliest_ns to latest_ns. The two times are equal if the thread stamped the call itself.
struct TagChange {
  std::int64_t earliest_ns = 0;
  std::int64_t latest_ns = 0;
  std::uint64_t tag = 0;
  NameId name = kNoName;
  std::int32_t tid = 0;  // in the process's own PID namespace
  std::int64_t calls = 1;
  std::int64_t missed = 0;  // tags that were set and replaced within the window
  bool is_late = false;     // its rows may have been written before the process was found
};

// A union of time spans, ends included.
class TimeSpans {
 public:
  void add(std::int64_t start_ns, std::int64_t end_ns);
  [[nodiscard]] bool overlaps(std::int64_t start_ns, std::int64_t end_ns) const;
  [[nodiscard]] bool empty() const { return starts_by_end_.empty(); }

 private:
  std::map<std::int64_t, std::int64_t> starts_by_end_;  // disjoint
};

// A part of a row in which the tag does not change.
struct TagPiece {
  std::int64_t end_ns = 0;
  std::uint64_t tag = 0;
  NameId name = kNoName;
  bool is_estimated = false;  // it overlaps the window of an imprecise change
};

// A request, narrowed to the time for which its tag was certainly held.
struct Hold {
  std::int64_t start_ns = 0;
  std::int64_t end_ns = 0;
  std::uint64_t tag = 0;
  NameId name = kNoName;
  bool is_over = false;
  std::int64_t unwatched_ns = 0;  // it may have begun this much earlier
};

struct TimelineRules {
  // A change is precise if its window is no longer than this.
  std::int64_t precise_ns = 2'000;
  // A sampled row has only the state at its start, so a tag may change within any of them.
  bool is_sampled = false;
  // Holds at least this long are kept for take_long_holds().
  std::int64_t long_hold_ns = std::numeric_limits<std::int64_t>::max();
  // When an observed CPU's rows were lost. A tag set then may have been set on that CPU.
  TimeSpans lost;
};

// Lines one thread's tag changes up with its rows.
//
// A tag changes only while its thread runs in user mode. So a change is placed within the user time
// of its window, and a row of any other kind is never split.
class TagTimeline {
 public:
  explicit TagTimeline(const TimelineRules& rules) : rules_(&rules) {}

  // With `must_merge` it replaces the previous change, whose tag then counts as missed.
  void add(TagChange change, bool must_merge = false);

  // Tells where the thread's user time lies. Call forget_previews(), and then this for each row, in
  // order, that has not been split yet.
  void preview(const Row& row);
  void forget_previews();

  // Appends the row's pieces, and returns the number of tags found to be unseen. Every change whose
  // window begins before the row's end must have been added, and that window's rows previewed.
  std::int64_t split(const Row& row, std::vector<TagPiece>& pieces);

  // Drops the changes before `time_ns` and before every previewed row. They were made on CPUs that
  // are not observed, unless rows were lost or they overlap `unmatched`, the rows of the process
  // whose thread is unknown. Returns the number of tags found to be unseen.
  std::int64_t skip_to(std::int64_t time_ns, const TimeSpans& unmatched = {});
  // For the end of the recording: 1 if the present tag is still waiting for a row, else 0.
  [[nodiscard]] std::int64_t unshown_tags() const { return current_.needs_showing ? 1 : 0; }

  // The long holds that have ended since the last call, and the present one if it is long by
  // `now_ns`. A hold of which no row was previewed is left out.
  void take_long_holds(std::int64_t now_ns, std::vector<Hold>& holds);

  [[nodiscard]] std::size_t backlog() const { return changes_.size(); }
  [[nodiscard]] bool is_blank() const {
    return changes_.empty() && boundaries_.empty() && long_holds_.empty() && current_.tag == 0;
  }

 private:
  struct Span {
    std::int64_t start_ns = 0;
    std::int64_t end_ns = 0;
  };
  // A change, placed at one instant.
  struct Boundary {
    std::int64_t at_ns = 0;
    std::uint64_t tag = 0;
    NameId name = kNoName;
    bool needs_showing = false;  // it counts as unseen unless a piece gets it
  };
  struct Window {
    Span span;
    bool is_imprecise = false;  // if not, only its order with a short syscall is unknown
  };
  static constexpr std::int64_t kNever = std::numeric_limits<std::int64_t>::max();

  [[nodiscard]] bool may_change_in(const Row& row) const;
  [[nodiscard]] bool is_imprecise(const TagChange& change, std::uint64_t tag_before) const;
  [[nodiscard]] bool may_be_lost(const TagChange& change) const;
  void track_hold(const TagChange& change);
  void place(const TagChange& change, bool was_observed);
  [[nodiscard]] std::int64_t user_time_point(const TagChange& change, double share);
  void add_boundary(Boundary boundary);
  void add_piece(Span span, bool is_user, std::vector<TagPiece>& pieces);

  const TimelineRules* rules_;
  std::deque<TagChange> changes_;
  std::int64_t last_earliest_ns_ = 0;

  std::vector<Span> user_spans_;  // the last is endless while the thread is on a CPU
  std::size_t first_user_span_ = 0;
  std::int64_t previewed_from_ns_ = kNever;
  std::int64_t previewed_until_ns_ = 0;

  std::deque<Boundary> boundaries_;
  std::deque<Window> windows_;
  Boundary current_;

  Hold hold_;
  std::vector<Hold> long_holds_;
};

}  // namespace shim
