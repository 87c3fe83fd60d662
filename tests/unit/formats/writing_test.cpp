#include <fcntl.h>
#include <gmock/gmock.h>
#include <rapidcheck.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "base/unique_fd.hpp"
#include "formats/csv/csv_text.hpp"
#include "formats/description.hpp"
#include "formats/writer.hpp"
#include "unit/formats/recordings.hpp"

namespace shim::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(CsvText, GuardsQuotesAndEscapes) {
  EXPECT_EQ(name_to_field("kworker/0:1"), "kworker/0:1");
  EXPECT_EQ(name_to_field("=1+1"), "'=1+1");
  EXPECT_EQ(name_to_field("-bash"), "'-bash");
  EXPECT_EQ(name_to_field("'@a"), "''@a");
  EXPECT_EQ(name_to_field("'a"), "'a");
  EXPECT_EQ(name_to_field("a,\"b\"\n"), "\"a,\"\"b\"\"\n\"");
  EXPECT_EQ(name_to_field("a;=b"), "\"a;=b\"");
  EXPECT_EQ(name_to_field("é\xff"), "é\\xff");
  EXPECT_EQ(name_to_field("\\xff"), "\\x5cxff");
  EXPECT_EQ(name_to_field("a\\x2db"), "a\\x2db");
}

TEST(CsvWriting, GivesTheDocumentedText) {
  Recording recording;
  recording.info = {.mode = Mode::sample, .columns = {{"cycles"}, {"a,b"}}, .start_ns = 1000};
  const std::array<std::int64_t, 2> values = {-10'000'000'000'000'001, kUnknown};
  recording.rows.push_back({.start_ns = 100'000'000,
                            .duration_ns = 99'999'999,
                            .cpu = 3,
                            .pid = 0,
                            .tid = 10,
                            .comm = recording.names.intern("redis"),
                            .detail = recording.names.intern("read"),
                            .state = State::syscall,
                            .end_reason = EndReason::returned,
                            .tag = UINT64_MAX,
                            .samples = 7,
                            .cpc = 9'901,
                            .values = values});
  const ScratchFolder folder;
  recording.save(folder / "a.csv");
  EXPECT_EQ(contents_of(folder / "a.csv"),
            "start_ns,duration_ns,offset_ns,cpu,pid,tid,comm,state,detail,resumed,call_start_ns,"
            "charged_tid,tag,tag_name,lost_events,quality,end_reason,runq_ns,waker_tid,waker_cpu,"
            "samples,cpc,cycles,\"a,b\"\n"
            "100000000,99999999,99999000,3,0,10,redis,syscall,read,0,,,18446744073709551615,,,"
            "exact,returned,,,,7,0.9901,-10000000000000001,\n");
}

class EitherFormat : public testing::TestWithParam<const char*> {
 protected:
  ScratchFolder folder;
  std::string path = folder / GetParam();
  Recording recording;
};
INSTANTIATE_TEST_SUITE_P(Writing, EitherFormat, testing::Values("a.csv", "a.shim"));

TEST_P(EitherFormat, GivesBackWhatWasWritten) {
  EXPECT_TRUE(rc::check([&](std::uint64_t seed, std::uint8_t rows) {
    Recording original;
    make_random(original, seed, rows);
    if (seed % 4 != 0) add_random_entries(original, seed);
    original.save(path);
    const Reading reading = read_back(path);
    RC_ASSERT(reading.lines == original.lines());
    RC_ASSERT(reading.entry_lines == original.entry_lines());
    RC_ASSERT(reading.broken_promise.empty());
    RC_ASSERT(format_description({reading.report.info}) == format_description({original.info}));
    RC_ASSERT(reading.notes.empty());
  }));
}

TEST_P(EitherFormat, KeepsAnEarlierFileUntilItBegins) {
  folder.put(GetParam(), "earlier");
  open_writer(path);
  EXPECT_EQ(contents_of(path), "earlier");
  ::unlink(path.c_str());
  open_writer(path);
  EXPECT_THAT(list_directory(folder / ""), testing::IsEmpty());
  EXPECT_THAT([&] { open_writer(folder / "no/" + GetParam()); },
              ThrowsMessage<Error>(HasSubstr("No such file or directory; name a file")));
}

TEST_P(EitherFormat, CanBeReadWhileItIsWritten) {
  make_random(recording, 1, 50);
  const auto writer = open_writer(path);
  writer->begin(recording.info, recording.names);
  for (std::size_t index = 0; index < 50; ++index) writer->write(recording.rows[index]);
  for (int tick = 0; tick < 9; ++tick) writer->advance(tick * 100 * kMillisecond);

  const Reading reading = read_back(path);
  EXPECT_EQ(reading.lines, recording.lines());
  EXPECT_FALSE(reading.report.info.complete);
  EXPECT_THAT(reading.notes, HasSubstr("did not end in order"));
}

TEST_P(EitherFormat, EndsOnAWholeRowWhenTheDiskFills) {
  make_random(recording, 2, 5000);
  const auto writer = open_writer(path);
  writer->begin(recording.info, recording.names);
  rlimit original{};
  ::getrlimit(RLIMIT_FSIZE, &original);
  const rlimit small{50'000, original.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &small);
  const auto write_all_rows = [&] {
    for (std::size_t index = 0; index < recording.rows.size(); ++index) {
      writer->write(recording.rows[index]);
      writer->advance(static_cast<std::int64_t>(index) * kMillisecond * 4);
    }
  };
  EXPECT_THAT(write_all_rows, ThrowsMessage<Error>(HasSubstr("so far are readable")));
  ::setrlimit(RLIMIT_FSIZE, &original);
  writer->finish(recording.info);

  const Reading reading = read_back(path);
  auto expected = recording.lines();
  expected.resize(reading.lines.size());
  EXPECT_GT(reading.lines.size(), 200U);
  EXPECT_EQ(reading.lines, expected);
  EXPECT_FALSE(reading.report.truncated);
  EXPECT_FALSE(reading.report.info.complete);
}

TEST_P(EitherFormat, ReportsAClosedPipeAndPutsNoSidecarBesideIt) {
  ASSERT_EQ(::mkfifo(path.c_str(), 0600), 0);
  UniqueFd far_end(::open(path.c_str(), O_RDONLY | O_NONBLOCK));
  const auto writer = open_writer(path);
  make_random(recording, 3, 1);
  writer->begin(recording.info, recording.names);
  writer->write(recording.rows[0]);
  far_end.reset();
  std::signal(SIGPIPE, SIG_IGN);
  EXPECT_THAT([&] { writer->finish(recording.info); },
              ThrowsMessage<Error>(HasSubstr("the program that read it has ended")));
  EXPECT_THAT(list_directory(folder / ""), testing::ElementsAre(GetParam()));
}

}  // namespace
}  // namespace shim::test
