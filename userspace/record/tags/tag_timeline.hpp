#pragma once

#include <cstdint>
#include <deque>
#include <limits>
#include <vector>

#include "model/row.hpp"
#include "record/tags/tag_change.hpp"

namespace shim {

// A stretch of a row under one tag.
struct TagPiece {
  std::int64_t end_ns = 0;
  std::uint64_t tag = 0;
  NameId name = kNoName;
  bool is_doubtful = false;  // the tag changed hereabouts while nobody was looking
};

// A request, cut down to the time for which its tag was certainly held.
struct Hold {
  std::int64_t start_ns = 0;
  std::int64_t end_ns = 0;
  std::uint64_t tag = 0;
  NameId name = kNoName;
  bool is_over = false;
  std::int64_t unwatched_ns = 0;  // it may have begun this much earlier
};

struct TimelineRules {
  // A change that is known to within this was watched as it happened.
  std::int64_t sharp_ns = 2'000;
  // A sampled row has only the state at its start, so a tag may change within any of them.
  bool is_sampled = false;
  // Holds at least this long are kept for take_long_holds().
  std::int64_t long_hold_ns = std::numeric_limits<std::int64_t>::max();
};

// Lines one thread's tag changes up with its rows.
//
// A tag changes only while its thread runs in user mode. So a change is placed within the user time
// of its window, and a row of any other kind is never split.
class TagTimeline {
 public:
  explicit TagTimeline(const TimelineRules& rules) : rules_(&rules) {}

  // If `must_merge`, it takes no more room, and the change before it counts as missed.
  void add(TagChange change, bool must_merge = false);

  // Shows the thread's rows that divide() has yet to get, in order, after forget_previews().
  void preview(const Row& row);
  void forget_previews();

  // Appends the row's pieces, and gives the number of tags found to have passed unseen. Every
  // change whose window begins before the row's end has been added, and its rows previewed.
  std::int64_t divide(const Row& row, std::vector<TagPiece>& pieces);

  // Drops what happened before `time_ns` and before every previewed row: it was on other CPUs.
  void skip_to(std::int64_t time_ns);

  // The long holds that have ended since the last call, and the present one if it is long by
  // `now_ns`. A hold of which no row was previewed is left out.
  void take_long_holds(std::int64_t now_ns, std::vector<Hold>& holds);

  [[nodiscard]] std::size_t backlog() const { return changes_.size(); }
  [[nodiscard]] bool is_blank() const {
    return changes_.empty() && cuts_.empty() && long_holds_.empty() && current_.tag == 0;
  }

 private:
  struct Span {
    std::int64_t start_ns = 0;
    std::int64_t end_ns = 0;
  };
  struct Cut {
    std::int64_t at_ns = 0;
    std::uint64_t tag = 0;
    NameId name = kNoName;
    bool needs_showing = false;  // it counts as unseen unless a piece gets it
  };
  struct Doubt {
    Span span;
    bool is_blind = false;  // else only the order of the change and a short call is in doubt
  };
  static constexpr std::int64_t kNever = std::numeric_limits<std::int64_t>::max();

  [[nodiscard]] bool may_change_in(const Row& row) const;
  [[nodiscard]] bool is_blind(const TagChange& change, std::uint64_t tag_before) const;
  void track_hold(const TagChange& change);
  void place(const TagChange& change, bool is_in_sight);
  [[nodiscard]] std::int64_t user_time_point(const TagChange& change, double share);
  void add_cut(Cut cut);
  void add_piece(Span span, bool is_user, std::vector<TagPiece>& pieces);

  const TimelineRules* rules_;
  std::deque<TagChange> changes_;
  std::int64_t last_earliest_ns_ = 0;

  std::vector<Span> user_spans_;  // the last is endless while the thread is on a CPU
  std::size_t first_user_span_ = 0;
  std::int64_t previewed_from_ns_ = kNever;
  std::int64_t previewed_until_ns_ = 0;

  std::deque<Cut> cuts_;
  std::deque<Doubt> doubts_;
  Cut current_;

  Hold hold_;
  std::vector<Hold> long_holds_;
};

}  // namespace shim
