#include "record/tasks/proc_reader.hpp"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "base/clock.hpp"

namespace shim {
namespace {

constexpr std::size_t kMaxWorkers = 8;
constexpr std::int64_t kStuckNs = 50 * kMillisecond;

}  // namespace

struct ProcReader::Shared {
  // What a worker is doing.
  struct Read {
    std::int64_t began_ns = 0;  // 0 while it waits for work
    std::int32_t pid = kNoId;   // whose mmap lock it may be waiting for
    bool is_survey = false;
  };

  [[nodiscard]] std::int64_t now_ns() const { return monotonic_ns() - clock_offset_ns; }
  [[nodiscard]] bool has_work() const {
    return answers.size() < kMaxQuestions &&
           (wants_survey || !questions.empty() || !unsurveyed.empty());
  }

  void answer(const Question& question, Read& read, std::unique_lock<std::mutex>& lock) {
    const bool is_process = question.tid == kNoId;
    if (is_process && std::ranges::count(reads, question.pid, &Read::pid) != 0) return;
    if (is_process) read.pid = question.pid;
    ProcAnswer answer{.began_ns = read.began_ns};
    lock.unlock();
    if (is_process) {
      answer.facts = read_process(question.pid, reads_arguments, question.with_origin);
    } else {
      answer.facts = ThreadCgroup{question.life, read_thread_cgroup(question.pid, question.tid)};
    }
    lock.lock();
    answer.ended_ns = now_ns();
    answers.push_back(std::move(answer));
  }

  void begin_survey(const Read& read, std::unique_lock<std::mutex>& lock) {
    lock.unlock();
    std::vector<CgroupName> cgroups = all_cgroups();
    std::vector<std::int32_t> pids;
    if (reads_arguments) pids = list_processes();
    lock.lock();
    answers.push_back({read.began_ns, now_ns(), std::move(cgroups)});
    unsurveyed = std::move(pids);
  }

  void work(Read& read) {
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [this] { return stopped || has_work(); });
      if (stopped) return;
      read = {.began_ns = now_ns(), .is_survey = questions.empty()};
      if (!questions.empty()) {
        const Question question = questions.front();
        questions.pop_front();
        answer(question, read, lock);
      } else if (std::exchange(wants_survey, false)) {
        begin_survey(read, lock);
      } else {
        // The newest first: they are the likeliest to end soon.
        const std::int32_t pid = unsurveyed.back();
        unsurveyed.pop_back();
        answer({.pid = pid, .with_origin = true}, read, lock);
      }
      read = {};
      answered.notify_one();
    }
  }

  std::int64_t clock_offset_ns = 0;
  bool reads_arguments = true;
  std::mutex mutex;
  std::condition_variable changed;
  std::condition_variable answered;
  bool stopped = false;
  bool wants_survey = false;
  std::deque<Question> questions;
  std::vector<std::int32_t> unsurveyed;
  std::vector<ProcAnswer> answers;
  std::array<Read, kMaxWorkers> reads;
};

struct ProcReader::Worker {
  // Signals are for the recorder's other threads. A thread starts with its creator's mask.
  Worker(const std::shared_ptr<Shared>& shared, std::size_t index) {
    struct Mask {
      Mask() {
        sigset_t all;
        ::sigfillset(&all);
        ::pthread_sigmask(SIG_SETMASK, &all, &before);
      }
      ~Mask() { ::pthread_sigmask(SIG_SETMASK, &before, nullptr); }
      sigset_t before{};
    } const mask;
    thread = std::thread([shared, index] { shared->work(shared->reads[index]); });
  }

  std::thread thread;
};

ProcReader::ProcReader(std::int64_t clock_offset_ns, bool reads_arguments)
    : shared_(std::make_shared<Shared>()) {
  shared_->clock_offset_ns = clock_offset_ns;
  shared_->reads_arguments = reads_arguments;
}

ProcReader::~ProcReader() {
  std::unique_lock lock(shared_->mutex);
  shared_->stopped = true;
  const auto reads = shared_->reads;
  lock.unlock();
  shared_->changed.notify_all();
  for (std::size_t i = 0; i < workers_.size(); ++i) {
    // The wait for an mmap lock is killable, so it does not hold up our exit.
    if (reads[i].began_ns != 0) {
      workers_[i]->thread.detach();
    } else {
      workers_[i]->thread.join();
    }
  }
}

void ProcReader::survey() {
  const std::scoped_lock lock(shared_->mutex);
  shared_->wants_survey = true;
}

void ProcReader::ask(const Question& question) {
  if (backlog_ + asked_.size() < kMaxQuestions) asked_.push_back(question);
}

void ProcReader::ask_process(std::int32_t pid, bool with_origin) {
  ask({.pid = pid, .with_origin = with_origin});
}

void ProcReader::ask_thread(std::int32_t pid, std::int32_t tid, std::uint64_t life) {
  ask({pid, tid, life});
}

void ProcReader::dispatch() {
  std::unique_lock lock(shared_->mutex);
  shared_->questions.insert(shared_->questions.end(), asked_.begin(), asked_.end());
  asked_.clear();
  backlog_ = shared_->questions.size();
  if (!shared_->has_work()) return;
  const std::int64_t now_ns = shared_->now_ns();
  const auto stuck = std::ranges::count_if(shared_->reads, [now_ns](const Shared::Read& read) {
    return read.began_ns != 0 && now_ns - read.began_ns > kStuckNs;
  });
  lock.unlock();
  shared_->changed.notify_one();
  if (std::cmp_less(stuck, workers_.size()) || workers_.size() == kMaxWorkers) return;
  try {
    workers_.push_back(std::make_unique<Worker>(shared_, workers_.size()));
  } catch (const std::system_error&) {
    // At a limit on threads, what only /proc knows stays empty. The next call tries again.
    return;
  }
}

void ProcReader::wait_for_questions(std::int64_t timeout_ns) {
  dispatch();
  std::unique_lock lock(shared_->mutex);
  shared_->answered.wait_for(lock, std::chrono::nanoseconds(timeout_ns), [this] {
    return shared_->questions.empty() &&
           std::ranges::all_of(shared_->reads, [](const Shared::Read& read) {
             return read.began_ns == 0 || read.is_survey;
           });
  });
}

std::vector<ProcAnswer> ProcReader::take_answers() {
  const std::scoped_lock lock(shared_->mutex);
  return std::exchange(shared_->answers, {});
}

}  // namespace shim
