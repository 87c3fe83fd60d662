#include <fcntl.h>
#include <gtest/gtest.h>

#include <atomic>
#include <thread>
#include <tuple>

#include "base/clock.hpp"
#include "base/unique_fd.hpp"
#include "model/row_part.hpp"
#include "record/tags/memory_reader.hpp"
#include "record/tags/tag_timeline.hpp"

namespace shim {
namespace {

// Each piece's end, tag and doubt.
using Pieces = std::vector<std::tuple<std::int64_t, std::uint64_t, bool>>;

Row span_in(State state, std::int64_t start_ns, std::int64_t end_ns,
            EndReason reason = EndReason::none) {
  return {
      .start_ns = start_ns, .duration_ns = end_ns - start_ns, .state = state, .end_reason = reason};
}

struct TagTimelineTest : testing::Test {
  Pieces split(const std::vector<Row>& rows) {
    for (const Row& row : rows) timeline.preview(row);
    std::vector<TagPiece> pieces;
    for (const Row& row : rows) unseen += timeline.split(row, pieces);
    Pieces plain;
    for (const TagPiece& piece : pieces)
      plain.emplace_back(piece.end_ns, piece.tag, piece.is_estimated);
    return plain;
  }

  TimelineRules rules{.long_hold_ns = 50'000};
  TagTimeline timeline{rules};
  std::int64_t unseen = 0;
};

TEST_F(TagTimelineTest, AChangeSeenDuringASyscallHappenedBeforeIt) {
  timeline.add({.earliest_ns = 1'050, .latest_ns = 1'150, .tag = 7});
  EXPECT_EQ(split({span_in(State::user, 0, 1'000), span_in(State::syscall, 1'000, 3'000)}),
            (Pieces{{1'000, 0, false}, {3'000, 7, false}}));
}

TEST_F(TagTimelineTest, AnAbsenceGoesToNeitherRequestAndItsTagsAreCounted) {
  timeline.add({.earliest_ns = 0, .latest_ns = 0, .tag = 1});
  timeline.add({.earliest_ns = 10'000, .latest_ns = 110'000, .tag = 5, .calls = 4, .missed = 3});
  EXPECT_EQ(
      split({span_in(State::user, 0, 200'000), span_in(State::irq, 200'000, 201'000)}),
      (Pieces{{30'000, 1, true}, {90'000, 0, true}, {200'000, 5, true}, {201'000, 5, false}}));
  EXPECT_EQ(unseen, 3);
}

TEST_F(TagTimelineTest, ARequestThatBeganUnwatchedKeepsTheCallInWhichItBlocked) {
  timeline.add({.earliest_ns = 0, .latest_ns = 900'000, .tag = 7});
  EXPECT_EQ(split({span_in(State::user, 0, 1'000),
                   span_in(State::syscall, 1'000, 2'000, EndReason::blocked)}),
            (Pieces{{500, 0, true}, {1'000, 7, true}, {2'000, 7, true}}));
}

TEST_F(TagTimelineTest, TagsOnOtherCpusAreNoLoss) {
  timeline.add({.earliest_ns = 0, .latest_ns = 10'000, .tag = 9, .calls = 9, .missed = 8});
  EXPECT_EQ(split({span_in(State::user, 50'000, 60'000)}), (Pieces{{60'000, 9, false}}));
  EXPECT_EQ(unseen, 0);
}

TEST_F(TagTimelineTest, TagsSetWhileRowsWereLostAreCounted) {
  rules.lost.add(20'000, 30'000);
  for (const std::int64_t time_ns : {10'000, 21'000, 22'000, 40'000}) {
    timeline.add({time_ns, time_ns, static_cast<std::uint64_t>(time_ns)});
  }
  EXPECT_EQ(timeline.skip_to(100'000), 2);
}

TEST(TimeSpans, JoinsWhatOverlapsAndForgetsNothingWhenFull) {
  TimeSpans spans;
  spans.add(10, 20);
  spans.add(40, 50);
  EXPECT_FALSE(spans.overlaps(21, 39));
  spans.add(15, 45);
  EXPECT_TRUE(spans.overlaps(30, 30));
  for (std::int64_t start = 100; start < 100'000; start += 10) spans.add(start, start + 1);
  EXPECT_TRUE(spans.overlaps(10, 10));
  EXPECT_FALSE(spans.overlaps(0, 9));
  EXPECT_FALSE(spans.overlaps(99'985, 99'989));
}

TEST_F(TagTimelineTest, AHoldIsLongOnlyByTheTimeThatWasWatched) {
  timeline.preview(span_in(State::user, 0, 1'000'000));
  timeline.add({.earliest_ns = 0, .latest_ns = 100, .tag = 1});
  timeline.add({.earliest_ns = 10'000, .latest_ns = 500'000, .tag = 2});
  timeline.add({.earliest_ns = 560'000, .latest_ns = 560'100, .tag = 3});
  std::vector<Hold> holds;
  timeline.take_long_holds(570'000, holds);
  ASSERT_EQ(holds.size(), 1);
  EXPECT_EQ(holds[0].tag, 2);
  EXPECT_EQ(holds[0].end_ns - holds[0].start_ns, 60'000);
}

TEST(RowPart, PartsConserveCountsAndKeepEachEdgeOnce) {
  const std::array<std::int64_t, 2> counts = {10, kUnknown};
  Row whole = span_in(State::user, 0, 300, EndReason::preempted);
  whole.runq_ns = 5;
  whole.values = counts;
  std::vector<std::int64_t> values;
  std::int64_t total = 0;
  for (const std::int64_t start_ns : {0, 100, 200}) {
    const Row part = row_part(whole, start_ns, start_ns + 100, values);
    total += part.values[0];
    EXPECT_EQ(part.values[1], kUnknown);
    EXPECT_EQ(part.quality, Quality::estimated);
    EXPECT_EQ(part.runq_ns == 5, start_ns == 0);
    EXPECT_EQ(part.end_reason == EndReason::preempted, start_ns == 200);
  }
  EXPECT_EQ(total, 10);
}

UniqueFd make_tag_file(int seals) {
  UniqueFd file(::memfd_create("test", MFD_ALLOW_SEALING));
  const tag_abi::Header header{
      .magic = tag_abi::kMagic, .version = tag_abi::kVersion, .slots_used = 1};
  EXPECT_EQ(::write(file.get(), &header, sizeof header), sizeof header);
  EXPECT_EQ(::ftruncate(file.get(), sizeof(tag_abi::Memory)), 0);
  EXPECT_EQ(::fcntl(file.get(), F_ADD_SEALS, seals), 0);
  return file;
}

TEST(TagMemory, MemoryThatCouldShrinkIsRefused) {
  EXPECT_EQ(TagMemory::map(make_tag_file(F_SEAL_GROW).get()), nullptr);
  EXPECT_NE(TagMemory::map(make_tag_file(F_SEAL_SHRINK).get()), nullptr);
}

TEST(MemoryReader, SeenAndMissedAddUpWhileAnotherThreadPolls) {
  constexpr std::uint64_t kTags = 20'000;
  const auto memory = TagMemory::map(make_tag_file(F_SEAL_SHRINK).get());
  MemoryReader reader(memory, 0);
  reader.start_polling(1 << 16);
  Poller poller;
  std::atomic<bool> is_done = false;
  std::thread spinner([&] {
    while (!is_done) poller.poll();
  });
  shim_tag_slot_v1& line = memory->contents().slots[0].line;
  const auto call = [&](std::uint64_t tag) {
    tag_abi::store(line.tag, tag);
    tag_abi::store(line.state, line.state + (tag != 0 ? 1 : 0x1'0000'0001));
  };
  Changes changes;
  for (std::uint64_t tag = 1; tag <= kTags; ++tag) {
    call(tag);
    if (tag % 3 == 0) call(0);
    if (tag % 500 != 0) continue;
    poller.set_memories({reader.polled()});
    reader.read(changes);
  }
  is_done = true;
  spinner.join();
  reader.close(changes);

  std::uint64_t accounted = 0;
  std::uint64_t last = 0;
  for (const TagChange& change : changes.tags) {
    accounted += change.missed + (change.tag > last ? 1 : 0);
    last = std::max(last, change.tag);
  }
  EXPECT_EQ(accounted, kTags);
}

}  // namespace
}  // namespace shim
