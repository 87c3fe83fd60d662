#include "report/top/top_view.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/cli/command_line.hpp"
#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "report/top/frame.hpp"

namespace shim {
namespace {

// For output that is not a terminal.
constexpr ScreenSize kPageSize{.columns = 200, .lines = 60};

}  // namespace

void TopView::begin(const RecordingInfo& info, const NameTable& names) {
  info_ = info;
  names_ = &names;
  start_interval(info.start_ns);
  if (!Terminal::available()) return;
  terminal_.emplace();
  Terminal::draw({"Recording..."});
}

void TopView::write(const Row& row) {
  filling_->write(row);
  if (row.tid > 0) last_tasks_[row.cpu] = {row.pid, row.tid, row.comm};
}

void TopView::advance(std::int64_t now_ns) {
  bool fresh = false;
  if (cut_at_ns_ != kUnknown) {
    end_interval(cut_at_ns_);
    fresh = !paused_;
  } else if (now_ns - filling_from_ns_ >= kSecond) {
    live_->cut();  // so that a long row counts where it happened
    cut_at_ns_ = now_ns;
  }

  if (!terminal_) {
    if (fresh) print_frame(kPageSize);
    return;
  }
  const bool asked = handle_keys();
  const ScreenSize size = Terminal::size();
  if (shown_.summary && (fresh || asked || size != drawn_size_)) {
    Terminal::draw(frame(size));
    drawn_size_ = size;
  }
}

void TopView::finish(const RecordingInfo& info) {
  const std::size_t early_warnings = info_.warnings.size();
  info_ = info;
  const bool was_drawn = terminal_.has_value();
  terminal_.reset();
  // What stays on a terminal is what was there, unless the run was too short to draw anything.
  if (was_drawn && shown_.summary) {
    lost_in_rows_ += filling_->health().lost_in_rows;
  } else {
    end_interval(info.end_ns == kUnknown ? monotonic_ns() : info.end_ns);
  }
  if (!was_drawn) return print_frame(kPageSize);

  // The blank line and the prompt that follow must not push the heading out of sight.
  ScreenSize size = Terminal::size();
  size.lines = std::max<std::size_t>(size.lines, 3) - 2;
  print_frame(size);
  // These were given on the screen that has just gone.
  for (std::size_t i = early_warnings; i < info.warnings.size(); ++i) warn(info.warnings[i]);
}

void TopView::start_interval(std::int64_t now_ns) {
  filling_ = std::make_unique<Summary>();
  filling_->begin(info_, *names_);
  for (const auto& [cpu, task] : last_tasks_.all()) {
    filling_->introduce(
        {.pid = task.pid, .tid = task.tid, .comm = task.comm, .state = State::running});
  }
  filling_from_ns_ = now_ns;
  cut_at_ns_ = kUnknown;
}

void TopView::end_interval(std::int64_t now_ns) {
  filling_->finish(info_);
  lost_in_rows_ += filling_->health().lost_in_rows;
  if (!paused_ || !shown_.summary) shown_ = {std::move(filling_), filling_from_ns_, now_ns};
  start_interval(now_ns);
}

bool TopView::handle_keys() {
  bool redraw = false;
  while (const std::optional<char> key = terminal_ ? terminal_->key() : std::nullopt) {
    if (*key == 'q' || *key == 'Q') stop_();
    if (*key == ' ') paused_ = !paused_;
    redraw = redraw || *key == ' ' || *key == Terminal::kRedrawKey;
  }
  return redraw;
}

std::vector<std::string> TopView::frame(ScreenSize size) const {
  std::vector<std::string> parts;
  if (const std::int64_t lost = lost_in_rows_ + live_->unplaced_lost_events(); lost > 0) {
    parts.push_back(format_count(lost) + " events LOST so far");
  }
  parts.push_back(fmt::format("{:.1f} to {:.1f} s",
                              static_cast<double>(shown_.from_ns - info_.start_ns) / kSecond,
                              static_cast<double>(shown_.to_ns - info_.start_ns) / kSecond));
  parts.push_back(fmt::format("CPU {}, {}, {}", format_cpu_list(info_.cpus),
                              info_.mode == Mode::trace ? "trace" : "sample", info_.source));
  if (terminal_) parts.emplace_back(paused_ ? "PAUSED, space goes on" : "q quits, space pauses");
  return render_frame(join(parts, " | "), *shown_.summary, size);
}

void TopView::print_frame(ScreenSize size) const {
  if (!write_all(STDOUT_FILENO, join(frame(size), "\n") + "\n\n")) {
    throw os_error("cannot write to standard output", "");
  }
}

}  // namespace shim
