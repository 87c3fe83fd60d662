#pragma once

#include <sys/types.h>

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/cli/command_line.hpp"
#include "base/error.hpp"

// The kinds of value that flags take, so that every tool reads and refuses them alike. Each gives
// nothing if its flag is absent, and throws a usage error if the value will not do.

namespace shim {

// "--flag: 'text' problem; remedy".
Error bad_value(std::string_view flag, std::string_view text, std::string_view problem,
                std::string remedy);

std::optional<std::int64_t> time_flag(
    const CommandLine& line, const std::string& flag, std::int64_t least_ns = 0,
    std::int64_t most_ns = std::numeric_limits<std::int64_t>::max());

std::optional<std::uint64_t> size_flag(
    const CommandLine& line, const std::string& flag, std::uint64_t least_bytes,
    std::uint64_t most_bytes = std::numeric_limits<std::uint64_t>::max());

std::optional<int> count_flag(const CommandLine& line, const std::string& flag, int least = 1);

// Pids or tids, separated by commas. The flag may be repeated.
std::vector<std::int32_t> ids_flag(const CommandLine& line, const std::string& flag);

// --pid, of a tool that takes that or -- COMMAND, and no operands.
std::optional<pid_t> target_pid(const CommandLine& line);

void refuse_together(const CommandLine& line, const std::string& flag, const std::string& other);

}  // namespace shim
