#include "base/cli/status_line.hpp"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "base/clock.hpp"
#include "base/text.hpp"

namespace shim {
namespace {

constexpr std::int64_t kRedrawNs = 250 * kMillisecond;

}  // namespace

bool is_screen(int fd) {
  const char* kind = std::getenv("TERM");
  return ::isatty(fd) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

StatusLine::StatusLine()
    : has_screen_(is_screen(STDERR_FILENO)), due_ns_(monotonic_ns() + kRedrawNs) {}

bool StatusLine::is_due() const { return has_screen_ && monotonic_ns() >= due_ns_; }

void StatusLine::show(std::string_view text) {
  if (!has_screen_) return;
  due_ns_ = monotonic_ns() + kRedrawNs;
  is_shown_ = true;
  // It must not wrap, or it could not be erased. The cursor goes back to the margin, so that a
  // command's output covers the line.
  std::fprintf(stderr, "\r\033[K\033[?7l%s\033[?7h\r", printable(text).c_str());
}

void StatusLine::clear() noexcept {
  if (std::exchange(is_shown_, false)) erase_status_line();
}

void erase_status_line() noexcept {
  if (is_screen(STDERR_FILENO)) std::fputs("\r\033[K", stderr);
}

}  // namespace shim
