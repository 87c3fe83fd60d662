// tagged_scribbler MS: registers, then fills its tag memory with noise for that long, tries to take
// the memory away from its observer, and dies by SIGKILL.
#include <fcntl.h>
#include <shimobserve/shim.h>

#include <csignal>
#include <cstdio>
#include <random>

#include "record/tags/layout.hpp"
#include "workload.h"

namespace {

namespace abi = shim::tag_abi;

void scribble(abi::Memory& memory, std::mt19937_64& random) {
  const auto fill = [&](auto& object) {
    auto* words = reinterpret_cast<std::uint64_t*>(&object);
    for (std::size_t i = 0; i < sizeof object / sizeof *words; ++i) words[i] = random();
  };
  const std::uint32_t index = random() % (random() % 2 == 0 ? 4 : abi::kSlots);
  abi::Slot& slot = memory.slots[index];
  fill(slot);
  fill(memory.names[random() % abi::kNames]);
  fill(memory.counters[random() % abi::kCounters]);
  if (random() % 64 == 0) fill(memory.header);
  // Its own thread, its parent's, and stamps that pass the check and chain in circles.
  slot.tid = random() % 2 == 0 ? gettid() : getppid();
  abi::Stamp& stamp =
      memory.stamp_logs[index % abi::kStampLogs].stamps[slot.last_stamp % abi::kLogStamps];
  fill(stamp);
  stamp.tid = slot.tid;
  stamp.call = abi::calls_of(slot.line.state);
  stamp.previous = slot.last_stamp;
  stamp.check = abi::check_of(stamp, index);
}

}  // namespace

int main(int argc, char** argv) {
  need_arguments(argc, 1, "MS");
  shim_tag(1);
  auto* first_slot = reinterpret_cast<char*>(shim_tag_self_v1);
  auto& memory = *reinterpret_cast<abi::Memory*>(first_slot - offsetof(abi::Memory, slots));
  fact("tid", gettid());
  sleep_ns(400'000'000);  // even an emulated observer has read the first tag by then

  char path[64];
  std::snprintf(path, sizeof path, "/proc/self/map_files/%zx-%zx", abi::kMarkerAddresses[0],
                abi::kMarkerAddresses[0] + abi::kMarkerBytes);
  const int file = static_cast<int>(MUST(open(path, O_RDWR)));
  std::mt19937_64 random(2015);
  for (const long end_ns = now_ns() + number(argv[1]) * 1'000'000; now_ns() < end_ns;) {
    scribble(memory, random);
    if (random() % 4'096 != 0) continue;
    if (ftruncate(file, 0) == 0) errx(1, "the memory could be shrunk");
    MUST(fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, sizeof memory));
  }
  raise(SIGKILL);
}
