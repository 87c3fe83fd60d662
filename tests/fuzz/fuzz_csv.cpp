// Form feeds divide an input into the rows, the sidecar and the side tables.
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <string>

#include "base/text.hpp"
#include "check_reading.hpp"
#include "formats/writer.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const auto parts = shim::split(input, '\f');
  if (parts.size() < 2) {
    shim::check_reading(input);
    return 0;
  }
  const std::string path = "fuzz-" + std::to_string(::getpid()) + ".csv";
  std::vector<std::string> suffixes = shim::side_file_suffixes();
  suffixes.insert(suffixes.begin(), "");
  for (std::size_t part = 0; part < std::min(parts.size(), suffixes.size()); ++part) {
    std::ofstream(path + suffixes[part], std::ios::binary) << parts[part];
  }
  shim::check_reading_of_file(path);
  for (const std::string& suffix : suffixes) ::unlink((path + suffix).c_str());
  return 0;
}
