// Files saved again by spreadsheets are tested end to end, in tests/host/test_resaved_csv.py.
#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <algorithm>
#include <fstream>
#include <random>

#include "formats/csv/csv_number.hpp"
#include "formats/csv/csv_source.hpp"
#include "formats/sorted_source.hpp"
#include "unit/formats/recordings.hpp"

namespace shim::test {
namespace {

using testing::HasSubstr;
using CellKind = CellNumber::Kind;

TEST(CellNumber, ReadsWhatSpreadsheetsWrite) {
  for (const char* text :
       {"1234567", " 1234567 ", "+1234567", "'1234567", "1234567.0", "1234567,00", "1,234,567",
        "1.234.567", "1 234 567", "1\u202f234\u202f567", "1,234,567.00", "1.234.567,00",
        "1.234567E+06", "1,234567e6"}) {
    const CellNumber number = parse_cell_number(text, false);
    EXPECT_EQ(number.kind, CellKind::number) << text;
    EXPECT_EQ(number.magnitude, 1'234'567U) << text;
    EXPECT_EQ(number.step, 1U) << text;
  }
  EXPECT_EQ(parse_cell_number("1,000", true).magnitude, 1000U);
  EXPECT_EQ(parse_cell_number("1.000", true).magnitude, 1U);
  EXPECT_EQ(parse_cell_number("1.000", false).kind, CellKind::ambiguous);
  EXPECT_EQ(parse_cell_number("NaN", true).kind, CellKind::empty);
}

TEST(CellNumber, PlainDigitsAreReadAtEveryLengthAndNothingElseIs) {
  const std::string digits = "908172635409182736";
  for (std::size_t length = 1; length <= digits.size(); ++length) {
    const std::string cell = digits.substr(0, length);
    EXPECT_EQ(parse_plain_digits(cell), std::stoll(cell));
    for (std::size_t at = 0; at < length; ++at) {
      for (const char other : {'/', ':', '.', ' ', 'E', '\0', '\xb5', '\xcf'}) {
        EXPECT_EQ(parse_plain_digits(std::string(cell).replace(at, 1, 1, other)), -1);
      }
    }
  }
}

TEST(CellNumber, KnowsWhenDigitsAreLost) {
  EXPECT_EQ(parse_cell_number("1.2E+12", true).step, 100'000'000'000U);
  EXPECT_GT(parse_cell_number("12345678901234568.0", true).step, 1U);
  for (const char* text : {"1.5", "1.234", "12,34", "1e", "1e99", "e5", ".", "-", "0x10", "1 2",
                           "18446744073709551616", "1.8E+20", "5ms"}) {
    EXPECT_EQ(parse_cell_number(text, true).kind, CellKind::malformed) << text;
  }
}

void save_shuffled(const Recording& original, std::uint64_t seed, const std::string& path) {
  std::vector<std::size_t> order(original.rows.size());
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), std::mt19937_64(seed));
  Recording shuffled;
  shuffled.begin(original.info, original.names);
  for (const std::size_t index : order) shuffled.write(original.rows[index]);
  shuffled.save(path);
  // As for a file that another program has shuffled, the checksum must not match.
  std::ofstream(path, std::ios::app) << '\n';
}

TEST(CsvOrder, ShuffledRowsArriveInOrderAndTheSinkBeginsOnce) {
  const ScratchFolder folder;
  Recording original;
  make_random(original, 11, 500);
  save_shuffled(original, 1, folder / "a.csv");

  struct Counting : RowSink {
    void begin(const RecordingInfo& /*info*/, const NameTable& /*names*/) override { ++begins; }
    void write(const Row& /*row*/) override { ++rows; }
    void finish(const RecordingInfo& /*info*/) override {}
    int begins = 0;
    int rows = 0;
  } sink;
  Reader(folder / "a.csv").read(sink);
  EXPECT_EQ(sink.begins, 1);
  EXPECT_EQ(sink.rows, 500);
  EXPECT_EQ(read_back(folder / "a.csv").lines, original.lines());
}

TEST(CsvOrder, SortingGivesTheSameRowsInAnyAmountOfMemory) {
  const ScratchFolder folder;
  EXPECT_TRUE(rc::check([&](std::uint64_t seed, std::uint8_t rows, std::uint16_t memory_bytes) {
    Recording original;
    make_random(original, seed, rows);
    save_shuffled(original, seed, folder / "a.csv");
    const CsvFile file(InputFile::open(folder / "a.csv"), folder / "a.csv");
    NameTable names;
    const auto source = sort_rows(open_csv_rows(file, names, false), memory_bytes);
    Recording sorted;
    sorted.begin(source->info(), names);
    while (const Row* row = source->next()) sorted.write(*row);
    RC_ASSERT(sorted.lines() == original.lines());
  }));
}

TEST(CsvOrder, ATaskThatMovesIsFollowedThroughAFileSortedByCpu) {
  const ScratchFolder folder;
  const Reading reading = read_back(folder.put("a.csv",
                                               "start_ns,duration_ns,cpu,tid,state\n"
                                               "10,5,0,0,idle\n15,5,0,7,user\n"
                                               "10,4,1,7,user\n14,7,1,0,idle\n"));
  EXPECT_THAT(reading.lines,
              testing::ElementsAre(HasSubstr("10 duration_ns=4"), HasSubstr("10 duration_ns=5"),
                                   HasSubstr("15 duration_ns=5"), HasSubstr("14 duration_ns=7")));
}

TEST(CsvTruncation, NoLengthOfAKilledRecordingGivesAWrongRow) {
  const ScratchFolder folder;
  Recording original;
  make_random(original, 5, 6);
  original.info.complete = false;
  original.save(folder / "a.csv");
  const std::string text = contents_of(folder / "a.csv");
  const auto lines = original.lines();
  for (std::size_t size = text.find('\n') + 1; size < text.size(); ++size) {
    const Reading reading = read_back(folder.put("a.csv", text.substr(0, size)));
    ASSERT_TRUE(std::equal(reading.lines.begin(), reading.lines.end(), lines.begin())) << size;
    ASSERT_TRUE(reading.report.truncated || text[size - 1] == '\n' || text[size] == '\n') << size;
  }
}

TEST(CsvSidecar, OfAnotherRecordingIsIgnored) {
  const ScratchFolder folder;
  Recording ours;
  make_random(ours, 1, 20);
  ours.save(folder / "a.csv");
  Recording other;
  make_random(other, 2, 5);
  other.info.unplaced_lost_events = 99;
  other.save(folder / "b.csv");

  for (const std::string& sidecar :
       {contents_of(folder / "b.csv.json"), std::string("{}"), std::string(100'000, '[')}) {
    folder.put("a.csv.json", sidecar);
    const Reading reading = read_back(folder / "a.csv");
    EXPECT_EQ(reading.lines, ours.lines());
    EXPECT_EQ(reading.report.info.unplaced_lost_events, 0);
    EXPECT_EQ(reading.report.info.start_ns, ours.info.start_ns);
    EXPECT_THAT(reading.notes, HasSubstr("is ignored"));
  }
}

}  // namespace
}  // namespace shim::test
