#include "analysis/tasks.hpp"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "analysis/filter.hpp"
#include "base/error.hpp"

namespace shim {
namespace {

const std::string kContainer = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

TEST(ContainerId, IsFoundInEachRuntimesSpelling) {
  const std::string pod = "pod5e2f6c1a_7b1d_4c3e_9f0a_1b2c3d4e5f60";
  const std::vector<std::pair<std::string, std::string>> around = {
      {"/docker/", ""},
      {"/system.slice/docker-", ".scope"},
      {"/default/", ""},
      {"/kubepods/burstable/" + pod + "/", ""},
      {"/kubepods/burstable/" + pod + "/crio-", ""},
      {"/kubepods.slice/kubepods-" + pod + ".slice/cri-containerd-", ".scope"},
      {"/kubepods.slice/kubepods-" + pod + ".slice/crio-", ".scope/container"},
      {"/system.slice/containerd.service/kubepods-" + pod + ".slice:cri-containerd:", ""},
      {"/machine.slice/libpod-", ".scope/container"},
      {"/libpod_parent/libpod-", ""},
      {"/docker/" + std::string(64, 'e') + "/kubepods/" + pod + "/", ""}};
  for (const auto& [before, after] : around) {
    const std::string path = before + kContainer + after;
    EXPECT_EQ(container_id(path), kContainer) << path;
  }
  for (const std::string& path :
       {std::string("/"), std::string("/system.slice/docker.service"), "/kubepods/" + pod,
        "/machine.slice/libpod-conmon-" + kContainer + ".scope", "/docker/" + kContainer + "0"}) {
    EXPECT_EQ(container_id(path), "") << path;
  }
}

TEST(CgroupFilter, TakesWholeComponentsOrTheStartOfAnId) {
  for (const char* wanted : {"/", "/a", "/a/", "a", "/a/bc"}) {
    EXPECT_TRUE(is_in_cgroup("/a/bc", wanted)) << wanted;
  }
  for (const char* wanted : {"", "/a/b", "/a/bc/d", "bc"}) {
    EXPECT_FALSE(is_in_cgroup("/a/bc", wanted)) << wanted;
  }
  EXPECT_FALSE(is_in_cgroup("", "/"));
  EXPECT_TRUE(is_in_cgroup("/docker/" + kContainer, "0123456789ab"));
  EXPECT_FALSE(is_in_cgroup("/docker/" + kContainer, "123456789abc"));
}

Row row_of(std::int64_t task_id, std::int32_t pid, std::int32_t tid, std::int64_t start_ns) {
  return {.start_ns = start_ns,
          .duration_ns = 1,
          .pid = pid,
          .tid = tid,
          .state = State::user,
          .task_id = task_id};
}

TEST(TaskIndexTest, AnEarlyEntryDoesNotTakeTheTidFromATaskWithRows) {
  TaskIndex tasks;
  const TaskId as_waker = tasks.of_tid(7);
  tasks.add({.task_id = 1, .pid = 7, .tid = 7, .comm = "old"});
  const TaskId old = tasks.of(row_of(1, 7, 7, 10));
  EXPECT_EQ(old, as_waker);
  tasks.add({.task_id = 2, .pid = 7, .tid = 7, .comm = "new"});
  EXPECT_EQ(tasks.of_tid(7), old);
  const TaskId newcomer = tasks.of(row_of(2, 7, 7, 20));
  EXPECT_NE(newcomer, old);
  EXPECT_EQ(tasks.of_tid(7), newcomer);
}

TEST(TaskIndexTest, LaterEntriesCompleteEarlierOnes) {
  const NameTable names;
  TaskIndex tasks;
  tasks.add({.task_id = 1, .pid = 7, .tid = 7, .comm = "postgres", .cgroup = "/db"});
  tasks.add({.task_id = 1, .pid = 7, .tid = 7, .title = "postgres: walwriter"});
  const Task& task = tasks[tasks.of_tid(7)];
  EXPECT_EQ(describe(task, names), "postgres[7]");
  EXPECT_EQ(task.cgroup, "/db");
  EXPECT_EQ(task.title, "postgres: walwriter");
}

TEST(TaskIndexTest, ThreadsGoWithTheProcessThatHeldThePidThen) {
  TaskIndex tasks;
  // The first process's main thread never runs; the second's thread runs before its main thread.
  tasks.add({.task_id = 1, .pid = 7, .tid = 8, .birth_ns = 5});
  tasks.of(row_of(1, 7, 8, 10));
  tasks.add({.task_id = 3, .pid = 7, .tid = 9, .birth_ns = 30});
  tasks.of(row_of(3, 7, 9, 40));
  tasks.add({.task_id = 2, .pid = 7, .tid = 7, .birth_ns = 20});
  tasks.of(row_of(2, 7, 7, 50));
  const std::vector<TaskId> processes = tasks.processes();
  EXPECT_EQ(processes[tasks.find(1)], tasks.find(1));
  EXPECT_EQ(processes[tasks.find(2)], tasks.find(2));
  EXPECT_EQ(processes[tasks.find(3)], tasks.find(2));
}

TEST(TaskIndexTest, RefusesMoreTasksThanItsLimit) {
  TaskIndex tasks;
  Row row = row_of(kUnknown, 7, 7, 0);
  row.end_reason = EndReason::exited;
  for (; tasks.size() < TaskIndex::kMostTasks; ++row.start_ns) tasks.of(row);
  EXPECT_EQ(row.start_ns, 2'000'000);
  EXPECT_THROW(tasks.of(row), Error);
}

class KeptEntries final : public RowSink {
 public:
  void begin(const RecordingInfo& /*info*/, const NameTable& /*names*/) override {}
  void write(const Row& /*row*/) override {}
  void add(const SideEntry& entry) override { entries.push_back(entry); }
  void finish(const RecordingInfo& /*info*/) override {}

  std::vector<SideEntry> entries;
};

std::vector<SideEntry> cropped_entries(TimeWindow window, const std::vector<SideEntry>& entries) {
  KeptEntries kept;
  Crop crop(window, {1}, kept);
  crop.begin({.start_ns = 1000}, NameTable());
  for (const SideEntry& entry : entries) crop.add(entry);
  return kept.entries;
}

TEST(CropTest, KeepsEarlierTasksAndOnlyTheWindowsWakeups) {
  const auto kept = cropped_entries(
      {100, 200}, {TaskEntry{.time_ns = 1000, .task_id = 1}, Wakeup{.time_ns = 1099, .cpu = 1},
                   Wakeup{.time_ns = 1100, .cpu = 1}, Wakeup{.time_ns = 1150, .cpu = 0},
                   Wakeup{.time_ns = 1200, .cpu = 1}});
  ASSERT_EQ(kept.size(), 2);
  EXPECT_EQ(time_of(kept[0]), 1000);
  EXPECT_EQ(time_of(kept[1]), 1100);
}

TEST(CropTest, NeighbouringWindowsShareAnAnnotationsAmount) {
  const Annotation steal{.start_ns = 1050, .duration_ns = 300, .cpu = 1, .amount_ns = 100};
  std::vector<std::int64_t> amounts;
  for (const TimeWindow window : {TimeWindow{0, 50}, {50, 150}, {150, 250}, {250, 350}, {350}}) {
    for (const SideEntry& entry : cropped_entries(window, {steal})) {
      EXPECT_EQ(std::get<Annotation>(entry).duration_ns, 100);
      amounts.push_back(std::get<Annotation>(entry).amount_ns);
    }
  }
  EXPECT_EQ(amounts, (std::vector<std::int64_t>{33, 33, 34}));
}

}  // namespace
}  // namespace shim
