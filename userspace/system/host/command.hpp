#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/cpu_list.hpp"
#include "base/unique_fd.hpp"

namespace shim {

struct CommandOptions {
  CpuList cpus;  // empty: the affinity that this program inherited
  bool stdout_to_stderr = false;
};

// A child that is forked at once but held before its exec, so that counters and hooks can be set
// up for it. It gets the signal mask, dispositions and descriptor limit that this program was
// started with.
class Command {
 public:
  explicit Command(const std::vector<std::string>& argv, const CommandOptions& options = {});
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  // A child that still runs gets SIGTERM, and SIGKILL two seconds later.
  ~Command();

  [[nodiscard]] pid_t pid() const noexcept { return pid_; }

  // Lets it exec. Throws if that fails.
  void start();

  // Its status as a shell gives it: the exit code, or 128 plus the signal that ended it.
  std::optional<int> poll() noexcept;
  int wait() noexcept;

  // Does nothing once the child has been waited for, since its pid may be another's by then.
  void signal(int number) const noexcept;

 private:
  void reap(int flags) noexcept;
  void stop() noexcept;

  std::string program_;
  pid_t pid_ = -1;
  UniqueFd channel_;  // until start(): carries the word to go, and errno back if exec fails
  std::optional<int> status_;
};

}  // namespace shim
