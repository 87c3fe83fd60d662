#include <gmock/gmock.h>

#include <cstring>
#include <random>

#include "base/clock.hpp"
#include "formats/shim/shim_format.hpp"
#include "formats/writer.hpp"
#include "unit/formats/recordings.hpp"

namespace shim::test {
namespace {

using testing::HasSubstr;

// Six chunks: the first, four of 10 rows each, and the last.
class DamagedShim : public testing::Test {
 protected:
  DamagedShim() {
    make_random(recording, 7, 40);
    const auto writer = open_writer(folder / "whole.shim");
    writer->begin(recording.info, recording.names);
    for (std::size_t index = 0; index < 40; ++index) {
      writer->write(recording.rows[index]);
      if (index % 10 < 9) continue;
      writer->advance(0);
      writer->advance(kSecond);
    }
    writer->finish(recording.info);
    bytes = contents_of(folder / "whole.shim");
    for (auto at = bytes.find(kChunkMagic); at != std::string::npos;
         at = bytes.find(kChunkMagic, at + 1)) {
      starts.push_back(at);
    }
    starts.push_back(bytes.size());
  }

  // The rows, without those of the chunks from `first` to `last`.
  [[nodiscard]] std::vector<std::string> without(std::size_t first, std::size_t last) const {
    std::vector<std::string> kept;
    for (std::size_t row = 0; const std::string& line : recording.lines()) {
      const std::size_t chunk = 1 + row++ / 10;
      if (chunk < first || chunk > last) kept.push_back(line);
    }
    return kept;
  }

  [[nodiscard]] std::size_t chunk_at(std::size_t offset) const {
    return std::ranges::upper_bound(starts, offset) - starts.begin() - 1;
  }

  void edit_header(std::size_t chunk, const std::function<void(ChunkHeader&)>& edit) {
    ChunkHeader header;
    std::memcpy(&header, &bytes[starts[chunk]], sizeof header);
    edit(header);
    header.header_crc = header_crc_of(header);
    std::memcpy(&bytes[starts[chunk]], &header, sizeof header);
  }

  Reading read(std::string_view contents) { return read_back(folder.put("a.shim", contents)); }

  ScratchFolder folder;
  Recording recording;
  std::string bytes;
  std::vector<std::size_t> starts;
};

TEST_F(DamagedShim, AFlippedBitCostsOnlyItsChunk) {
  ASSERT_EQ(starts.size(), 7U);
  for (std::size_t at = 0; at < bytes.size(); at += at - starts[chunk_at(at)] < 48 ? 3 : 97) {
    std::string damaged = bytes;
    damaged[at] ^= 1 << at % 8;
    const Reading reading = read(damaged);
    ASSERT_EQ(reading.lines, without(chunk_at(at), chunk_at(at))) << "byte " << at;
    ASSERT_EQ(reading.report.damaged_chunks, 1) << "byte " << at;
    ASSERT_EQ(reading.report.info.host, "host");
    ASSERT_THAT(reading.notes, HasSubstr("damaged chunk at byte"));
  }
}

TEST_F(DamagedShim, TruncationKeepsEveryWholeChunk) {
  for (std::size_t size = starts[1]; size < bytes.size(); size += 29) {
    const Reading reading = read(bytes.substr(0, size));
    ASSERT_EQ(reading.lines, without(chunk_at(size), 5)) << size << " bytes";
    ASSERT_EQ(reading.report.truncated, size != starts[chunk_at(size)]);
    ASSERT_THAT(reading.notes, HasSubstr("its end is missing"));
  }
  EXPECT_THAT(refusal_of(folder.put("a.shim", bytes.substr(0, 60))),
              HasSubstr("is truncated inside"));
}

TEST_F(DamagedShim, SaysWhichRowsAndTimeAreMissing) {
  const Reading reading = read(bytes.erase(starts[2] + 100, 50));
  EXPECT_EQ(reading.lines, without(2, 2));
  EXPECT_THAT(reading.notes, HasSubstr("10 of 40 rows are missing"));
  std::int64_t missing_ns = 0;
  for (std::size_t row = 10; row < 20; ++row) missing_ns += recording.rows[row].duration_ns;
  EXPECT_GE(reading.report.gap_ns, missing_ns);
}

TEST_F(DamagedShim, NoticesChunksLeftOutOrRepeated) {
  const Reading fewer = read(bytes.substr(0, starts[2]) + bytes.substr(starts[4]));
  EXPECT_EQ(fewer.lines, without(2, 3));
  EXPECT_EQ(fewer.report.damaged_chunks, 2);
  const Reading twice = read(bytes + bytes);
  EXPECT_EQ(twice.lines, recording.lines());
  EXPECT_THAT(twice.notes, HasSubstr("repeated"));
}

TEST_F(DamagedShim, RefusesAnAbsurdSizeAndGoesOn) {
  edit_header(3, [](ChunkHeader& header) { header.unpacked_bytes = UINT32_MAX; });
  const Reading reading = read(bytes);
  EXPECT_EQ(reading.lines, without(3, 3));
  EXPECT_THAT(reading.notes, HasSubstr("beyond the limit of 16 MiB"));
}

TEST_F(DamagedShim, NamesAVersionThatItCannotRead) {
  edit_header(0, [](ChunkHeader& header) { header.version = 3; });
  EXPECT_THAT(refusal_of(folder.put("a.shim", bytes)), HasSubstr("format version 3"));
}

TEST(ShimSize, ASyscallLoopTakesUnderThreeBytesARow) {
  Recording loop;
  std::mt19937 random(1);
  Row row{.start_ns = kSecond, .pid = 7, .tid = 7, .comm = loop.names.intern("loop")};
  const NameId getppid = loop.names.intern("getppid");
  constexpr std::size_t kRows = 2 * kMaxChunkRows + 5;
  for (std::size_t index = 0; index < kRows; ++index) {
    const bool call = index % 2 == 0;
    row.start_ns = row.end_ns();
    row.duration_ns = 100 + random() % 200;
    row.state = call ? State::syscall : State::user;
    row.detail = call ? getppid : kNoName;
    row.call_start_ns = call ? row.start_ns : kUnknown;
    loop.rows.push_back(row);
  }
  const ScratchFolder folder;
  loop.save(folder / "a.shim");
  EXPECT_LT(contents_of(folder / "a.shim").size(), 3 * kRows);
  EXPECT_TRUE(read_back(folder / "a.shim").lines == loop.lines());
}

// These files are never written again: whatever reads them today must read them for good.
TEST(Version1, BothFixturesHoldTheSameRows) {
  const Reading packed = read_back(SHIM_FIXTURES "/version1.shim");
  const Reading text = read_back(SHIM_FIXTURES "/version1.csv");
  EXPECT_EQ(packed.lines.size(), 19U);
  EXPECT_EQ(packed.lines, text.lines);
  EXPECT_EQ(packed.notes + text.notes, "");
  EXPECT_EQ(packed.report.info.columns.at(1).name, "instructions");
  EXPECT_EQ(packed.report.info.wall_offset_ns, 1'700'000'000'000'000'000);

  const ScratchFolder folder;
  Reader(SHIM_FIXTURES "/version1.shim").read(*open_writer(folder / "a.csv"));
  EXPECT_EQ(contents_of(folder / "a.csv"), contents_of(SHIM_FIXTURES "/version1.csv"));
}

}  // namespace
}  // namespace shim::test
