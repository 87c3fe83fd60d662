#include <gmock/gmock.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>

#include "base/clock.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "formats/shim/shim_format.hpp"
#include "formats/writer.hpp"
#include "unit/formats/recordings.hpp"

namespace shim::test {
namespace {

using testing::HasSubstr;
using testing::UnorderedElementsAre;

class SideTables : public testing::Test {
 protected:
  SideTables() {
    make_random(recording, 21, 200);
    add_random_entries(recording, 21);
  }
  void TearDown() override { ::umask(earlier_umask); }

  [[nodiscard]] mode_t mode_of(std::string_view name) const {
    struct stat status {};
    ::stat((folder / name).c_str(), &status);
    return status.st_mode & 0777;
  }

  // For a file whose cells hold no line break.
  void reverse_lines(std::string_view name) {
    const std::string text = contents_of(folder / name);
    const auto lines = split(trim(text), '\n');
    std::string reversed = std::string(lines.front()) + "\r\n";
    for (std::size_t line = lines.size(); --line > 0;) reversed.append(lines[line]).append("\r\n");
    folder.put(name, reversed);
  }

  mode_t earlier_umask = ::umask(022);
  ScratchFolder folder;
  Recording recording;
};

TEST_F(SideTables, OnlyThoseWithEntriesLieBesideTheRowsAndFollowARename) {
  recording.save(folder / "a.csv");
  std::erase_if(recording.entries, [](const PlacedEntry& placed) {
    return std::holds_alternative<Wakeup>(placed.entry);
  });
  recording.save(folder / "b.csv");
  EXPECT_TRUE(rename_recording(folder / "b.csv", folder / "a.csv"));
  EXPECT_THAT(
      list_directory(folder / ""),
      UnorderedElementsAre("a.csv", "a.csv.json", "a.csv.tasks.csv", "a.csv.annotations.csv"));
  recording.entries.clear();
  recording.save(folder / "a.csv");
  EXPECT_THAT(list_directory(folder / ""), UnorderedElementsAre("a.csv", "a.csv.json"));
}

TEST_F(SideTables, AMissingOrForeignOneIsReportedAndTheRestOpens) {
  Recording other;
  make_random(other, 22, 200);
  add_random_entries(other, 22);
  other.save(folder / "b.csv");
  recording.save(folder / "a.csv");
  folder.put("a.csv.wakeups.csv", contents_of(folder / "b.csv.wakeups.csv"));
  std::remove((folder / "a.csv.tasks.csv").c_str());

  const Reading reading = read_back(folder / "a.csv");
  EXPECT_EQ(reading.lines.size(), 200U);
  EXPECT_THAT(reading.lines, testing::Each(HasSubstr("task_id=" + std::to_string(kUnknown))));
  EXPECT_FALSE(reading.report.info.has_tasks);
  EXPECT_THAT(reading.report.missing,
              UnorderedElementsAre(HasSubstr("the table tasks is missing"),
                                   HasSubstr("line 2: the entry belongs to another recording")));
  auto annotations = recording.entry_lines();
  std::erase_if(annotations, [](const std::string& line) { return !line.starts_with("annot"); });
  EXPECT_EQ(reading.entry_lines, annotations);
}

TEST_F(SideTables, ATruncatedOneGivesItsWholeEntries) {
  recording.save(folder / "a.csv");
  const std::string text = contents_of(folder / "a.csv.wakeups.csv");
  folder.put("a.csv.wakeups.csv", text.substr(0, text.size() - 2));
  const Reading reading = read_back(folder / "a.csv");
  EXPECT_EQ(reading.entry_lines.size(), recording.entries.size() - 1);
  EXPECT_THAT(reading.report.missing, testing::ElementsAre(testing::StartsWith("1 of ")));
}

TEST_F(SideTables, ComeInTimeFromFilesThatWereSortedAndHaveNoSidecar) {
  Reader(SHIM_FIXTURES "/version2.shim").read(*open_writer(folder / "a.csv"));
  const Reading original = read_back(folder / "a.csv");
  std::remove((folder / "a.csv.json").c_str());
  for (const std::string& name : list_directory(folder / "")) reverse_lines(name);
  const Reading reading = read_back(folder / "a.csv");
  EXPECT_EQ(reading.lines, original.lines);
  EXPECT_EQ(reading.entry_lines, original.entry_lines);
  EXPECT_EQ(reading.broken_promise, "");
  EXPECT_TRUE(reading.report.info.has_tasks);
}

TEST_F(SideTables, CanBeReadWhileTheyAreWritten) {
  for (const char* name : {"a.csv", "a.shim"}) {
    const auto writer = open_writer(folder / name);
    writer->begin(recording.info, recording.names);
    for (const PlacedEntry& placed : recording.entries) writer->add(placed.entry);
    writer->advance(0);
    writer->advance(kSecond);
    EXPECT_EQ(read_back(folder / name).entry_lines, recording.entry_lines()) << name;
  }
}

TEST_F(SideTables, MayFillChunksWithoutARow) {
  recording.entries.resize(1);
  for (std::size_t count = 0; count < kMaxChunkRows + 5; ++count) {
    recording.entries.push_back({1, Wakeup{.time_ns = recording.info.end_ns, .tid = 5}});
  }
  recording.save(folder / "a.shim");
  Recording copy;
  EXPECT_THAT(Reader(folder / "a.shim").read(copy).missing, testing::IsEmpty());
  EXPECT_EQ(copy.entries.size(), recording.entries.size());
  EXPECT_EQ(copy.entries.back().rows_before, 1U);
  EXPECT_EQ(copy.lines(), recording.lines());
}

TEST_F(SideTables, FilesWithCommandLinesAreForTheirOwnerAlone) {
  for (const Replace replace : {Replace::at_start, Replace::on_success}) {
    folder.put("old.shim", "");
    ::chmod((folder / "old.shim").c_str(), 0644);
    for (const char* name : {"a.csv", "a.shim", "old.shim"}) {
      recording.play(*open_writer(folder / name, replace));
    }
    for (const char* name : {"a.csv.tasks.csv", "a.shim", "old.shim"}) {
      EXPECT_EQ(mode_of(name), 0600U) << name;
    }
    for (const char* name : {"a.csv", "a.csv.json", "a.csv.wakeups.csv"}) {
      EXPECT_EQ(mode_of(name), 0644U) << name;
    }
  }
  for (PlacedEntry& placed : recording.entries) {
    if (auto* task = std::get_if<TaskEntry>(&placed.entry)) task->command_line = task->title = "";
  }
  recording.save(folder / "b.csv");
  recording.save(folder / "b.shim");
  EXPECT_EQ(mode_of("b.csv.tasks.csv"), 0644U);
  EXPECT_EQ(mode_of("b.shim"), 0644U);
}

// These files are never written again: whatever reads them today must read them for good.
TEST(Version2, BothFixturesHoldTheSameTables) {
  const Reading packed = read_back(SHIM_FIXTURES "/version2.shim");
  const Reading text = read_back(SHIM_FIXTURES "/version2.csv");
  EXPECT_EQ(packed.lines.size(), 19U);
  EXPECT_EQ(packed.lines, text.lines);
  EXPECT_EQ(packed.entry_lines.size(), 7U);
  EXPECT_EQ(packed.entry_lines, text.entry_lines);
  EXPECT_THAT(packed.entry_lines, testing::Contains(HasSubstr("command_line=server --port 80")));
  EXPECT_EQ(packed.notes + text.notes + packed.broken_promise + text.broken_promise, "");
  EXPECT_EQ(packed.report.info.target.pid, 100);
}

}  // namespace
}  // namespace shim::test
