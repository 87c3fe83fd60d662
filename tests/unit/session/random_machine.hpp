#pragma once

#include <map>
#include <random>
#include <tuple>

#include "unit/session/scripted_publisher.hpp"

namespace shim {

// Tasks that call, fault, block, migrate and get interrupted at random on three CPUs, of which the
// last is not recorded. It keeps its own books of where the recorded CPUs' time and counts went.
class RandomMachine {
 public:
  // Idle time is on the books of the task that it is charged to.
  using Account = std::tuple<std::int32_t, State, std::string>;
  struct Spent {
    std::int64_t ns = 0;
    std::int64_t count = 0;
    bool operator==(const Spent&) const = default;
  };
  static constexpr int kRecorded = 2;

  RandomMachine(ScriptedPublisher& publisher, unsigned seed)
      : publisher_(&publisher), random_(seed) {
    for (__u32 tid = 100; tid < 105; ++tid) tasks_[tid].task = {tid, -1, "worker"};
  }

  // Lets some time pass, and then one thing happen.
  void step() {
    pass_time();
    const int index = below(kScriptedCpus);
    Cpu& cpu = cpus_[index];
    if (cpu.irq >= 0) return happen(index, SHIM_IRQ_EXIT, std::exchange(cpu.irq, -1));
    if (below(8) == 0) return happen(index, SHIM_IRQ_ENTER, cpu.irq = below(3));
    if (cpu.softirq >= 0) return happen(index, SHIM_SOFTIRQ_EXIT, std::exchange(cpu.softirq, -1));
    if (below(12) == 0) return happen(index, SHIM_SOFTIRQ_ENTER, cpu.softirq = below(3));
    if (cpu.task == nullptr || below(6) == 0) return switch_task(index);
    step_task(index, *cpu.task);
  }

  void end() {
    pass_time();
    for (int cpu = 0; cpu < kRecorded; ++cpu) publisher_->flush(cpu);
  }

  [[nodiscard]] std::int64_t now_ns() const { return publisher_->machine.now_ns; }

  std::map<Account, Spent> books;
  std::int64_t calls = 0;       // entered on a recorded CPU
  std::int64_t latency_ns = 0;  // of those that also returned on one
  std::int64_t runq_ns = 0;     // of the waits that ended on one

 private:
  struct Task {
    task_struct task;
    bool on_cpu = false;
    bool faulting = false;
    std::int64_t call_start_ns = 0;  // 0 if out of sight
    std::int64_t ready_ns = 0;       // 0 while it is blocked
  };
  struct Cpu {
    Task* task = nullptr;
    int irq = -1;
    int softirq = -1;
    Account idle{kNoId, State::idle, ""};
  };

  int below(int bound) { return static_cast<int>(random_() % bound); }
  static void happen(int cpu, shim_kind kind, int arg) { scripted_event(cpu, kind, arg); }

  static Account account_of(const Cpu& cpu) {
    const std::int32_t tid = cpu.task != nullptr ? cpu.task->task.tid : 0;
    if (cpu.irq >= 0) return {tid, State::irq, std::to_string(cpu.irq)};
    if (cpu.softirq >= 0) return {tid, State::softirq, std::to_string(cpu.softirq)};
    if (cpu.task == nullptr) return cpu.idle;
    if (cpu.task->faulting) return {tid, State::fault, ""};
    const int call = cpu.task->task.in_syscall;
    return call < 0 ? Account{tid, State::user, ""}
                    : Account{tid, State::syscall, std::to_string(call)};
  }

  void pass_time() {
    const int ns = 2 + below(100);
    publisher_->machine.now_ns += ns;
    for (int cpu = 0; cpu < kRecorded; ++cpu) {
      const int count = below(50);
      publisher_->machine.counts[cpu][0] += count;
      Spent& spent = books[account_of(cpus_[cpu])];
      spent.ns += ns;
      spent.count += count;
    }
  }

  void step_task(int cpu, Task& task) {
    const bool recorded = cpu < kRecorded;
    if (task.faulting || (recorded && below(8) == 0)) {
      task.faulting = !task.faulting;
      happen(cpu, task.faulting ? SHIM_FAULT_ENTER : SHIM_FAULT_EXIT, 0);
    } else if (task.task.in_syscall < 0) {
      calls += recorded ? 1 : 0;
      task.call_start_ns = recorded ? now_ns() : 0;
      happen(cpu, SHIM_SYS_ENTER, below(4));
    } else {
      if (recorded && task.call_start_ns != 0) latency_ns += now_ns() - task.call_start_ns;
      happen(cpu, SHIM_SYS_EXIT, 0);
    }
  }

  void switch_task(int index) {
    Cpu& cpu = cpus_[index];
    Task* next = &tasks_[100 + below(5)];
    if (next->on_cpu || below(3) == 0) next = nullptr;
    if (next != nullptr && next->ready_ns == 0) {
      next->ready_ns = now_ns();
      return scripted_wake(index, &next->task);
    }
    if (next == cpu.task) return;
    bool blocks = false;
    if (Task* left = cpu.task) {
      const int call = left->task.in_syscall;
      blocks = (call >= 0 || left->faulting) && below(2) == 0;
      cpu.idle = {left->task.tid, State::idle, blocks && call >= 0 ? std::to_string(call) : ""};
      left->ready_ns = blocks ? 0 : now_ns();
      left->on_cpu = false;
    }
    if (next != nullptr) {
      next->on_cpu = true;
      if (index < kRecorded) runq_ns += now_ns() - next->ready_ns;
    }
    cpu.task = next;
    scripted_switch(index, next != nullptr ? &next->task : &publisher_->idle,
                    blocks ? SHIM_BLOCKED : SHIM_PREEMPTED);
  }

  ScriptedPublisher* publisher_;
  std::minstd_rand random_;
  std::map<__u32, Task> tasks_;
  std::array<Cpu, kScriptedCpus> cpus_;
};

}  // namespace shim
