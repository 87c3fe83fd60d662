#include "report/top/terminal.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <csignal>
#include <string_view>

#include "base/cli/status_line.hpp"
#include "base/files.hpp"

namespace shim {
namespace {

// The alternate screen and a hidden cursor, then the reverse.
constexpr std::string_view kEnterScreen = "\033[?1049h\033[?25l";
constexpr std::string_view kLeaveScreen = "\033[?25h\033[?1049l";
constexpr std::string_view kCursorHome = "\033[H";
constexpr std::string_view kClearLine = "\033[2K";
constexpr std::string_view kClearBelow = "\033[J";

// Write errors are ignored: a closed terminal sends SIGHUP, which ends the recording cleanly.
void emit(std::string_view bytes) noexcept { static_cast<void>(write_all(STDOUT_FILENO, bytes)); }

bool is_in_foreground(int fd) noexcept { return tcgetpgrp(fd) == getpgrp(); }

}  // namespace

bool Terminal::available() { return is_screen(STDOUT_FILENO) && is_in_foreground(STDOUT_FILENO); }

ScreenSize Terminal::size() {
  winsize window{};
  const bool known = ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0;
  if (!known || window.ws_col == 0 || window.ws_row == 0) return {};
  return {window.ws_col, window.ws_row};
}

void Terminal::draw(const std::vector<std::string>& lines) {
  std::string bytes(kCursorHome);
  for (const std::string& line : lines) {
    if (&line != &lines.front()) bytes += "\r\n";
    bytes.append(kClearLine).append(line);
  }
  emit(bytes.append(kClearBelow));
}

std::optional<char> Terminal::key() {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  char pressed = 0;
  if (!saved_ || poll(&input, 1, 0) <= 0 || read(STDIN_FILENO, &pressed, 1) != 1) return {};
  if (pressed == static_cast<char>(saved_->c_cc[VQUIT])) return 'q';
  if (pressed != static_cast<char>(saved_->c_cc[VSUSP])) return pressed;
  leave();
  kill(0, SIGTSTP);
  enter();
  return kRedrawKey;
}

void Terminal::enter() noexcept {
  termios mode{};
  saved_.reset();
  if (is_in_foreground(STDIN_FILENO) && tcgetattr(STDIN_FILENO, &mode) == 0) {
    saved_ = mode;
    mode.c_lflag &= ~(ICANON | ECHO);
    mode.c_cc[VMIN] = 0;
    mode.c_cc[VTIME] = 0;
    // These two arrive as keys, since their signals would leave the terminal as we had set it.
    mode.c_cc[VSUSP] = _POSIX_VDISABLE;
    mode.c_cc[VQUIT] = _POSIX_VDISABLE;
    tcsetattr(STDIN_FILENO, TCSANOW, &mode);
  }
  emit(kEnterScreen);
}

void Terminal::leave() noexcept {
  emit(kLeaveScreen);
  if (saved_) tcsetattr(STDIN_FILENO, TCSANOW, &*saved_);
}

}  // namespace shim
