// Reads /proc on threads of its own, because a read can block on the mmap lock of the process.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "record/tasks/procfs.hpp"

namespace shim {

struct ThreadCgroup {
  std::uint64_t life = 0;  // as given in the question
  std::string path;
};

struct ProcAnswer {
  // When the read began and ended, on the kernel's clock.
  std::int64_t began_ns = 0;
  std::int64_t ended_ns = 0;
  std::variant<ProcessFacts, ThreadCgroup, std::vector<CgroupName>> facts;
};

// No call waits for a read, but wait_for_questions(). A thread that is blocked in one outlives this
// object, and another takes over its work. Questions beyond kMaxQuestions are dropped.
class ProcReader {
 public:
  static constexpr std::size_t kMaxQuestions = 16'384;

  ProcReader(std::int64_t clock_offset_ns, bool reads_arguments);
  ProcReader(const ProcReader&) = delete;
  ProcReader& operator=(const ProcReader&) = delete;
  ~ProcReader();

  // Names every cgroup, and reads every process while there is no other question.
  void survey();
  void ask_process(std::int32_t pid, bool with_origin);
  void ask_thread(std::int32_t pid, std::int32_t tid, std::uint64_t life);
  // Hands the questions asked since the last call to a thread.
  void dispatch();
  // Waits until every question but the survey is answered, or the time is up.
  void wait_for_questions(std::int64_t timeout_ns);
  // In the order of ended_ns.
  std::vector<ProcAnswer> take_answers();

 private:
  struct Question {
    std::int32_t pid = kNoId;
    std::int32_t tid = kNoId;  // set if it is about a thread
    std::uint64_t life = 0;
    bool with_origin = false;
  };
  struct Shared;
  struct Worker;

  void ask(const Question& question);

  std::shared_ptr<Shared> shared_;
  std::vector<Question> asked_;
  std::size_t backlog_ = 0;
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace shim
