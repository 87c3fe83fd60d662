#pragma once

#include <termios.h>

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace shim {

struct ScreenSize {
  std::size_t columns = 80;
  std::size_t lines = 24;

  bool operator==(const ScreenSize&) const = default;
};

// Takes over the terminal on standard output, and puts it back as it was.
class Terminal {
 public:
  // Whether standard output is a terminal that can be drawn on, and we are in its foreground.
  static bool available();

  Terminal() { enter(); }
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal() { leave(); }

  static ScreenSize size();
  // Replaces what is on the screen. The lines must be printable, and fit.
  static void draw(const std::vector<std::string>& lines);

  // A key that was pressed, without waiting for one. Ctrl-Z suspends, and then comes as Ctrl-L.
  std::optional<char> key();

  static constexpr char kRedrawKey = '\f';

 private:
  void enter() noexcept;
  void leave() noexcept;

  std::optional<termios> saved_;  // if standard input is that terminal too
};

}  // namespace shim
