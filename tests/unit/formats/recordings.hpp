// Recordings held in memory, and a folder to write them to.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/reader.hpp"
#include "formats/shim/chunk_decoder.hpp"
#include "model/row_buffer.hpp"

namespace shim::test {

// A sink that keeps everything.
class Recording final : public RowSink {
 public:
  void begin(const RecordingInfo& begun, const NameTable& their_names) override;
  void write(const Row& row) override;
  void add(const SideEntry& entry) override;
  void finish(const RecordingInfo& finished) override { info = finished; }

  void play(RowSink& sink) const;
  void save(const std::string& path) const;
  // Every field of each row, as text to compare.
  [[nodiscard]] std::vector<std::string> lines() const;
  // The same for the side entries, table by table.
  [[nodiscard]] std::vector<std::string> entry_lines() const;

  RecordingInfo info;
  NameTable names;
  RowBuffer rows;
  std::vector<PlacedEntry> entries;

 private:
  const NameTable* their_names_ = nullptr;
};

// Rows that tile three CPUs, in the order in which they end, with every field and awkward names.
void make_random(Recording& recording, std::uint64_t seed, std::size_t rows);
// Adds a task table and entries of every other table, as a recorder would place them.
void add_random_entries(Recording& recording, std::uint64_t seed);

struct Reading {
  std::vector<std::string> lines;
  std::vector<std::string> entry_lines;
  std::string broken_promise;  // of RowSink::add(), if there is one
  ReadReport report;
  std::string notes;  // assumptions and what is missing, one a line
};

Reading read_back(const std::string& path);
// The message of the Error that reading throws, or "".
std::string refusal_of(const std::string& path);

class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  std::string operator/(std::string_view name) const { return path_ + "/" + std::string(name); }
  // Gives the path.
  std::string put(std::string_view name, std::string_view contents) const;

 private:
  std::string path_;
};

std::string contents_of(const std::string& path);

}  // namespace shim::test
