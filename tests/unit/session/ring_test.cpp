#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <csignal>
#include <cstring>
#include <functional>

#include "record/publisher/ring_reader.hpp"
#include "record/publisher/words.hpp"
#include "unit/session/scripted_publisher.hpp"

namespace shim {
namespace {

// Event n has time, argument and counts that follow from n, so a torn or misplaced one shows.
class NumberedRing {
 public:
  NumberedRing(int blocks, int counters)
      : publisher(1, blocks, counters),
        reader_(publisher.words(0), publisher.ring(0), publisher.ring_bytes(), counters) {}

  void write(int events) {
    for (int i = 0; i < events; ++i) {
      const int n = written++;
      publisher.machine.now_ns = ScriptedPublisher::kStartNs + n;
      publisher.machine.counts[0][0] = 3 * n;
      publisher.machine.counts[0][1] = 5 * n;
      scripted_event(0, n % 7 == 0 ? SHIM_FLUSH : SHIM_SYS_ENTER, n);
    }
  }

  void read(int most) {
    const std::uint64_t head = reader_.head();
    for (const Transition* next = nullptr; most-- > 0 && (next = reader_.peek(head));
         reader_.pop()) {
      missed += next->missed;
      const std::int64_t n = seen + missed;
      RC_ASSERT(next->time_ns() == ScriptedPublisher::kStartNs + n);
      for (std::size_t i = 0; i < publisher.request.counter_count; ++i) {
        RC_ASSERT(next->counts[i] == (3 + 2 * i) * n);
      }
      if (next->missed != 0) continue;
      RC_ASSERT(next->record->kind == (n % 7 == 0 ? SHIM_FLUSH : SHIM_SYS_ENTER));
      RC_ASSERT(next->record->arg == (n % 7 == 0 ? 0 : n));
      ++seen;
    }
  }

  ScriptedPublisher publisher;
  int written = 1;  // the opening flush
  std::int64_t seen = 0;
  std::int64_t missed = 0;

 private:
  RingReader reader_;
};

constexpr int kEverything = 1 << 30;

RC_GTEST_PROP(Ring, AReaderThatKeepsUpSeesEveryEventThroughManyWraps, ()) {
  NumberedRing ring(pick(4, 9), pick(0, 2));
  while (ring.written < 4000) {
    ring.write(pick(1, 150));
    ring.read(kEverything);
  }
  RC_ASSERT(ring.missed == 0);
  RC_ASSERT(ring.seen == ring.written);
}

RC_GTEST_PROP(Ring, EveryEventIsEitherSeenOrCountedAsMissed, ()) {
  NumberedRing ring(pick(4, 20), pick(0, 2));
  for (int round = 0; round < 10; ++round) {
    ring.write(pick(0, 1500));
    ring.read(pick(0, 300));
  }
  ring.write(3500);  // more than the largest ring holds
  ring.read(kEverything);
  RC_ASSERT(ring.missed > 0);
  RC_ASSERT(ring.seen + ring.missed == ring.written);
}

// Two events in three are of kinds that the reader does not know, and of every length.
RC_GTEST_PROP(Ring, UnknownKindsAreSkippedAndLossIsStillExact, ()) {
  const int counters = pick(0, 2);
  ScriptedPublisher publisher(1, pick(4, 20), counters);
  RingReader reader(publisher.words(0), publisher.ring(0), publisher.ring_bytes(), counters);
  const auto longest = static_cast<int>(SHIM_MAX_RECORD_BYTES - sizeof(shim_record));
  int written = 1;        // the opening flush
  std::int64_t next = 0;  // the first event that is neither seen nor missed
  std::int64_t missed = 0;
  for (int round = 0; round < 30; ++round) {
    for (int left = round == 20 ? 3000 : pick(0, 30); left > 0; --left) {
      const int n = written++;
      publisher.machine.now_ns = ScriptedPublisher::kStartNs + n;
      publisher.machine.counts[0][0] = 3 * n;
      if (n % 3 == 0) scripted_event(0, SHIM_SYS_ENTER, n);
      if (n % 3 == 1) scripted_newer_annotation(0, n % 10 == 0 ? longest : n * 37 % 300);
      if (n % 3 == 2) scripted_newer_transition(0);
    }
    for (const Transition* seen = nullptr; (seen = reader.peek(reader.head())); reader.pop()) {
      missed += seen->missed;
      const std::int64_t n = seen->missed != 0 ? next + seen->missed : (next + 2) / 3 * 3;
      RC_ASSERT(seen->time_ns() == ScriptedPublisher::kStartNs + n);
      if (counters != 0) RC_ASSERT(seen->counts[0] == static_cast<__u64>(3 * n));
      next = seen->missed != 0 ? n : n + 1;
    }
    RC_ASSERT((next + 2) / 3 == (written + 2) / 3);
    next = written;
  }
  RC_ASSERT(missed > 0);
}

TEST(Ring, ARecordOfOneWordIsSkipped) {
  ScriptedPublisher publisher(1, 4, 0);
  RingReader reader(publisher.words(0), publisher.ring(0), publisher.ring_bytes(), 0);
  auto* end = const_cast<std::byte*>(publisher.ring(0)) + reader.head();
  scripted_newer_annotation(0, 0);
  scripted_event(0, SHIM_SYS_ENTER, 39);
  const shim_record one_word{.kind = 252, .words = 1, .flags = 0xffff, .arg = -1};
  for (int word = 0; word < 2; ++word, end += SHIM_WORD_BYTES) {
    std::memcpy(end, &one_word, SHIM_WORD_BYTES);
  }
  ASSERT_EQ(reader.peek(reader.head())->record->kind, SHIM_FLUSH);
  reader.pop();
  EXPECT_EQ(reader.peek(reader.head())->record->arg, 39);
}

TEST(Ring, ARecordThatIsShorterThanItsKindIsDamage) {
  for (const shim_record damaged : {shim_record{SHIM_SWITCH, 2}, shim_record{252, 0}}) {
    ScriptedPublisher publisher(1, 4, 0);
    RingReader reader(publisher.words(0), publisher.ring(0), publisher.ring_bytes(), 0);
    auto* end = const_cast<std::byte*>(publisher.ring(0)) + reader.head();
    scripted_event(0, SHIM_SYS_ENTER, 39);
    std::memcpy(end, &damaged, sizeof(damaged));
    reader.peek(reader.head());
    reader.pop();
    EXPECT_THROW(reader.peek(reader.head()), Error);
  }
}

std::function<void()> on_page_touched;

// The publisher runs in the middle of the reader's copy, at a page that faults when touched.
RC_GTEST_PROP(Ring, ACopyThatIsOverwrittenHalfWayIsNotBelieved, ()) {
  NumberedRing ring(8, pick(0, 2));
  ring.write(400);
  auto* page = const_cast<std::byte*>(ring.publisher.ring(0)) + SHIM_BLOCK_BYTES * pick(1, 2);
  const int meanwhile = pick(1500, 4000);
  on_page_touched = [&] {
    ::mprotect(page, SHIM_BLOCK_BYTES, PROT_READ | PROT_WRITE);
    ring.write(meanwhile);
  };
  struct sigaction trap {};
  struct sigaction before {};
  trap.sa_handler = [](int) { on_page_touched(); };
  ::sigaction(SIGSEGV, &trap, &before);
  ::mprotect(page, SHIM_BLOCK_BYTES, PROT_NONE);
  ring.read(kEverything);
  ::sigaction(SIGSEGV, &before, nullptr);

  ring.read(kEverything);
  RC_ASSERT(ring.written == 401 + meanwhile);
  RC_ASSERT(ring.missed > 0);
  RC_ASSERT(ring.seen + ring.missed == ring.written);
}

TEST(Words, AreRefusedWhileThePublisherIsChangingThem) {
  shim_cpu cpu{.state = 7, .sequence = 3, .counts = {11}};
  Words words;
  std::array<__u64, 1> counts{};
  EXPECT_FALSE(read_words(cpu, words, counts));
  cpu.sequence = 4;
  ASSERT_TRUE(read_words(cpu, words, counts));
  EXPECT_EQ(words.state, 7U);
  EXPECT_EQ(counts[0], 11U);
}

TEST(Region, AddressListsMustBeWholePairsOfNumbers) {
  EXPECT_EQ(parse_region_address("268439552,268439560,0,0\n"), 0x10000000U);
  for (const char* bad : {"", "0,0", "268439552", "268439552,x", "0x10001000,0x10001008", "8,4"}) {
    EXPECT_THROW(parse_region_address(bad), Error) << bad;
  }
}

}  // namespace
}  // namespace shim
