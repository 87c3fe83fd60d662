#include "system/pmu/count.hpp"

#include <unistd.h>

#include <array>

namespace shim {

Reading read_counter(int fd) noexcept {
  std::array<std::uint64_t, 3> words{};
  // A pinned event that lost its place on the PMU reads as end of file.
  if (::read(fd, words.data(), sizeof words) != sizeof words) {
    return {.kind = Reading::Kind::failed};
  }
  return {words[0], words[1], words[2]};
}

}  // namespace shim
