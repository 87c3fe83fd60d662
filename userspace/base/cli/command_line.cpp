#include "base/cli/command_line.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <boost/program_options.hpp>
#include <cstdio>
#include <exception>
#include <iostream>
#include <system_error>

#include "base/cli/status_line.hpp"
#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"

namespace shim {
namespace {

namespace po = boost::program_options;

const char* tool_name = "shimobserve";

void describe(const Usage& usage, po::options_description& options) {
  for (const Flag& flag : usage.flags) {
    if (flag.value.empty()) {
      options.add_options()(flag.names.c_str(), flag.help.c_str());
    } else {
      options.add_options()(flag.names.c_str(), po::value<std::string>()->value_name(flag.value),
                            flag.help.c_str());
    }
  }
  options.add_options()("help,h", "print this help")("version", "print the version");
}

void print_help(const Usage& usage, const po::options_description& options) {
  const char* lead = "Usage: ";
  for (const std::string_view form : split(trim(usage.synopsis), '\n')) {
    std::cout << lead << form << '\n';
    lead = "  or:  ";
  }
  std::cout << '\n' << trim(usage.description) << "\n\n" << options << "\nExamples:\n";
  for (const std::string_view line : split(trim(usage.examples), '\n')) {
    std::cout << "  " << line << '\n';
  }
}

bool may_repeat(const Usage& usage, const std::string& name) {
  return std::ranges::any_of(usage.flags, [&](const Flag& flag) {
    return flag.repeats && split(flag.names, ',').front() == name;
  });
}

// A file that we open must not become descriptor 1 or 2, and receive messages. An O_PATH descriptor
// fails reads and writes as a closed one does, and a command finds it closed again.
void reserve_standard_descriptors() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (::fcntl(fd, F_GETFD) >= 0 || ::open("/", O_PATH | O_CLOEXEC) == fd) continue;
    throw os_error("a standard descriptor is closed", "redirect it to /dev/null");
  }
}

// Made early, since there may be no memory to make it when it is needed.
std::string out_of_memory_line;

// Gives the exit status.
int report_current_exception() noexcept {
  try {
    try {
      throw;
    } catch (const Error& error) {
      say(error.what());
      return error.exit_status();
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::system_error& error) {
      // What std::thread throws, for want of a stack or of a pid.
      if (error.code() != std::errc::resource_unavailable_try_again) {
        say(error.what());
      } else if (is_short_of_memory()) {
        throw std::bad_alloc();
      } else {
        say("cannot start a thread; raise ulimit -u, or this cgroup's pids.max");
      }
    } catch (const std::exception& error) {
      say(error.what());
    }
  } catch (const std::bad_alloc&) {
    erase_status_line();
    std::fputs(out_of_memory_line.c_str(), stderr);
  }
  return 1;
}

// For an exception that leaves another thread or a noexcept function.
[[noreturn]] void exit_after_exception() noexcept {
  if (!std::current_exception()) std::abort();
  ::_exit(report_current_exception());
}

}  // namespace

std::optional<CommandLine> CommandLine::parse(const Usage& usage,
                                              const std::vector<std::string>& arguments) {
  CommandLine line;
  const auto dashes = std::ranges::find(arguments, "--");
  if (dashes != arguments.end()) line.command_.assign(dashes + 1, arguments.end());

  po::options_description options("Options", 100, 60);
  describe(usage, options);
  std::vector<po::option> given;
  try {
    // An abbreviation that works today would break when a flag is added.
    const int style = po::command_line_style::unix_style & ~po::command_line_style::allow_guessing;
    given = po::command_line_parser({arguments.begin(), dashes})
                .options(options)
                .style(style)
                .run()
                .options;
  } catch (const po::error& error) {
    throw usage_error(printable(error.what()), std::string("see ") + tool_name + " --help");
  }
  for (const po::option& option : given) {
    if (line.has(option.string_key) && !may_repeat(usage, option.string_key)) {
      throw usage_error("--" + option.string_key + " is given twice", "give it once");
    }
    auto& words = option.string_key.empty() ? line.operands_ : line.flags_[option.string_key];
    words.insert(words.end(), option.value.begin(), option.value.end());
  }

  if (line.has("help")) {
    print_help(usage, options);
  } else if (line.has("version")) {
    std::cout << tool_name << " " SHIM_VERSION "\n";
  } else {
    return line;
  }
  return std::nullopt;
}

std::optional<std::string> CommandLine::value(const std::string& flag) const {
  const std::vector<std::string> all = values(flag);
  if (all.empty()) return std::nullopt;
  return all.back();
}

std::vector<std::string> CommandLine::values(const std::string& flag) const {
  return has(flag) ? flags_.at(flag) : std::vector<std::string>{};
}

void say(std::string_view message) {
  erase_status_line();
  std::fprintf(stderr, "%s: %s\n", tool_name, printable(message).c_str());
}

void warn(std::string_view message) { say("warning: " + std::string(message)); }

int run_tool(const char* name, int argc, char** argv,
             const std::function<int(const std::vector<std::string>&)>& body) noexcept {
  tool_name = name;
  try {
    out_of_memory_line = std::string(name) + ": out of memory; " + memory_remedy() + "\n";
    std::set_terminate(exit_after_exception);
    reserve_standard_descriptors();
    lift_descriptor_limit();
    // With fewer, a file in /proc or beside a recording would seem to be missing.
    constexpr std::size_t kFewestDescriptors = 12;
    require_descriptors(kFewestDescriptors);
    const int status = body({argv + std::min(argc, 1), argv + argc});
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
      throw os_error("cannot write to standard output", "check where it leads");
    }
    return status;
  } catch (...) {
    return report_current_exception();
  }
}

}  // namespace shim
