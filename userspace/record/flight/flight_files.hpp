#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>

namespace shim {

// Names this run's files, and knows how long the stall in each has lasted.
class FlightFiles {
 public:
  // Files are named like `pattern`, with a number before the extension.
  explicit FlightFiles(std::string pattern) : pattern_(std::move(pattern)) {}

  // A name that is not in use, and that this run has not had.
  std::string next_path();
  // Takes next_path() for the hit with this number.
  std::string add(std::uint64_t hit, std::int64_t length_ns);
  // The hit's stall has lasted at least this long. False if it has no file.
  bool lengthen(std::uint64_t hit, std::int64_t length_ns);
  // The hit's file has been written whole.
  void complete(std::uint64_t hit);
  // The hit no longer has a file, though one may remain on disk.
  void drop(std::uint64_t hit) { files_.erase(hit); }
  // Also deletes the file, and gives its name. Nothing if somebody has moved or replaced it.
  std::optional<std::string> remove(std::uint64_t hit);

  [[nodiscard]] std::size_t size() const { return files_.size(); }
  [[nodiscard]] std::size_t complete_count() const;
  // The length of the shortest stall among the `count` longest. There must be that many.
  [[nodiscard]] std::int64_t least_length_of_longest(std::size_t count) const;
  // The hit with the shortest stall among the complete files. There must be one.
  [[nodiscard]] std::uint64_t shortest_complete() const;

 private:
  struct File {
    std::string path;
    std::int64_t length_ns = 0;
    bool is_complete = false;
    ino_t inode = 0;
    std::int64_t modified_ns = 0;
  };

  std::string pattern_;
  int number_ = 1;
  std::map<std::uint64_t, File> files_;  // by hit
};

}  // namespace shim
