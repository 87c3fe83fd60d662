#include "base/cli/command_line.hpp"

#include <algorithm>
#include <boost/program_options.hpp>
#include <cstdio>
#include <iostream>

#include "base/cli/status_line.hpp"
#include "base/error.hpp"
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
    const int status = body({argv + std::min(argc, 1), argv + argc});
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
      throw os_error("cannot write to standard output", "check where it leads");
    }
    return status;
  } catch (const Error& error) {
    say(error.what());
    return error.exit_status();
  } catch (const std::exception& error) {
    say(error.what());
    return 1;
  }
}

}  // namespace shim
