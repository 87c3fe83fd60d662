/* The publishers' own hook code, driven by a test in place of a kernel. */
#pragma once

#include <shim_ring.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { kScriptedCpus = 3, kScriptedCounters = 2 };

struct task_struct {
  __u32 tid;        /* 0 for idle */
  __s32 in_syscall; /* as saved registers say; -1 for none */
  char comm[16];
  __u32 state; /* the kernel's __state */
  int in_iowait;
};

/* What the hooks find when they look. */
struct scripted_machine {
  __u64 now_ns;
  __u64 counts[kScriptedCpus][kScriptedCounters];
  struct task_struct* current[kScriptedCpus];
};

/* Forgets all earlier state, and starts the rings of the region's first `ring_count` CPUs. */
void scripted_start(struct scripted_machine* scripted, void* control, void* rings, int sampling);

/* A syscall, interrupt or fault transition of the CPU's current task. */
void scripted_event(int cpu, enum shim_kind kind, int arg);
/* Records of kinds that are not in the reader's table. */
void scripted_newer_annotation(int cpu, unsigned bytes);
void scripted_newer_transition(int cpu);
void scripted_switch(int cpu, struct task_struct* next, enum shim_leave leave);
void scripted_wake(int cpu, struct task_struct* task);
/* The wakeup signal's own hooks. */
void scripted_wakeup(int cpu, struct task_struct* task);
void scripted_send_packet(int cpu);

#ifdef __cplusplus
}
#endif
