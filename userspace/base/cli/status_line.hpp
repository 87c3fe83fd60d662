#pragma once

#include <cstdint>
#include <string_view>

namespace shim {

// Whether `fd` is a terminal that can erase and redraw.
bool is_screen(int fd);

// A line on standard error that tells how long work is going, and is gone afterwards. It shows only
// on a screen.
class StatusLine {
 public:
  StatusLine();
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;
  ~StatusLine() { clear(); }

  // For work that could tell more often than anybody can read: whether it is time to show() again.
  // Work that is soon over is never due.
  [[nodiscard]] bool is_due() const;
  void show(std::string_view text);
  void clear() noexcept;

 private:
  bool has_screen_;
  std::int64_t due_ns_;
  bool is_shown_ = false;
};

// Makes room for a message, whoever's status line stands there.
void erase_status_line() noexcept;

}  // namespace shim
