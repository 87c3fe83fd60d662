#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace shim {

struct Flag {
  std::string names;  // "output,o" for --output and -o
  std::string value;  // "FILE", or empty for a switch
  std::string help;
  bool repeats = false;
};

// Everything that --help prints. --help and --version are always added.
struct Usage {
  std::string synopsis;  // one form a line
  std::string description;
  std::vector<Flag> flags;
  std::string examples;
};

class CommandLine {
 public:
  // Nothing if it has answered --help or --version. Throws a usage error on a bad flag.
  static std::optional<CommandLine> parse(const Usage& usage,
                                          const std::vector<std::string>& arguments);

  [[nodiscard]] bool has(const std::string& flag) const { return flags_.contains(flag); }
  [[nodiscard]] std::optional<std::string> value(const std::string& flag) const;
  [[nodiscard]] std::vector<std::string> values(const std::string& flag) const;
  // The words that belong to no flag, before "--".
  [[nodiscard]] const std::vector<std::string>& operands() const { return operands_; }
  // The words after "--".
  [[nodiscard]] const std::vector<std::string>& command() const { return command_; }

 private:
  std::map<std::string, std::vector<std::string>> flags_;
  std::vector<std::string> operands_;
  std::vector<std::string> command_;
};

// "tool: message" on standard error.
void say(std::string_view message);
// "tool: warning: message" on standard error.
void warn(std::string_view message);

// A tool's whole main(): runs `body`, and turns an error into one line and an exit status. It
// first raises the limit on descriptors, and makes closed standard ones harmless.
int run_tool(const char* name, int argc, char** argv,
             const std::function<int(const std::vector<std::string>&)>& body) noexcept;

}  // namespace shim
