/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * What a task carries while it is off the CPU: its syscall, and its wake-up.
 *
 * A publisher may not allocate, so this is a fixed table indexed by tid. Tasks
 * that share a slot overwrite each other, even at the same instant from two
 * CPUs. Each half of a slot therefore has a check word over the owner and the
 * contents: a mismatch means "not known", never another task's state. The
 * scheduler's own locks order one task's writes before its next read.
 *
 * Check words also cover an epoch, so that a new one empties the table. Epoch 0
 * matches nothing.
 */
#ifndef SHIM_TASKS_H
#define SHIM_TASKS_H

#include "shim_ring.h"

#define SHIM_TASK_SLOTS 32768U

struct shim_parked {
	__u64 check;
	__u64 state; /* its steps field holds the softirq plus one */
	__u64 call_start_ns;
	__u64 fault_start_ns;
	__u64 preempted_ns; /* 0 if it blocked */
};

struct shim_wakeup {
	__u64 check;
	__u64 time_ns;
	__s32 waker_tid;
	__s32 waker_cpu;
};

struct shim_task_slot {
	struct shim_parked parked;
	struct shim_wakeup wakeup;
};

SHIM_INLINE __u64 shim_mix(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 32;
}

/* A dying task runs on for a moment after its tid is free, hence the birth. */
SHIM_INLINE __u64 shim_owner(__u32 tid, __u64 birth_ns, __u32 epoch)
{
	return shim_mix(shim_mix(1, birth_ns), (__u64)epoch << 32 | tid);
}

SHIM_INLINE __u64 shim_parked_check(const struct shim_parked *parked,
				    __u64 owner)
{
	__u64 hash = shim_mix(owner, parked->state);

	hash = shim_mix(hash, parked->call_start_ns);
	hash = shim_mix(hash, parked->fault_start_ns);
	return shim_mix(hash, parked->preempted_ns);
}

SHIM_INLINE __u64 shim_wakeup_check(const struct shim_wakeup *wakeup,
				    __u64 owner)
{
	return shim_mix(shim_mix(owner, wakeup->time_ns),
			(__u64)(__u32)wakeup->waker_tid << 32 |
				(__u32)wakeup->waker_cpu);
}

SHIM_INLINE void shim_park(struct shim_task_slot *slot, __u64 owner,
			   const struct shim_context *context,
			   __u64 preempted_ns)
{
	/* On a real-time kernel a task can be preempted inside a softirq. */
	__u64 softirq = (__u64)(context->softirq + 1) * SHIM_STEP;
	struct shim_parked parked = {
		0, (context->state & ~SHIM_STEPS_MASK) | softirq,
		context->call_start_ns, context->fault_start_ns, preempted_ns
	};

	parked.check = shim_parked_check(&parked, owner);
	slot->parked = parked;
}

/* Check and use one copy: the compiler must not load the slot again. */
#define SHIM_KEEP_COPY() __asm__ __volatile__("" ::: "memory")

/* Fills in the state that `owner` left. False if the slot no longer has it. */
SHIM_INLINE int shim_unpark(const struct shim_task_slot *slot, __u64 owner,
			    struct shim_detail *detail)
{
	struct shim_parked seen = slot->parked;

	SHIM_KEEP_COPY();
	if (seen.check != shim_parked_check(&seen, owner))
		return 0;
	detail->context.state = seen.state & ~SHIM_STEPS_MASK;
	detail->context.softirq = (__s32)(seen.state / SHIM_STEP) - 1;
	detail->context.call_start_ns = seen.call_start_ns;
	detail->context.fault_start_ns = seen.fault_start_ns;
	detail->ready_ns = seen.preempted_ns;
	return 1;
}

/* Uses up the owner's wake-up, which counts unless the task was preempted. */
SHIM_INLINE void shim_take_wakeup(struct shim_task_slot *slot, __u64 owner,
				  struct shim_detail *detail)
{
	struct shim_wakeup seen = slot->wakeup;

	SHIM_KEEP_COPY();
	if (seen.check != shim_wakeup_check(&seen, owner))
		return;
	slot->wakeup.check = 0;
	if (detail->ready_ns)
		return;
	detail->ready_ns = seen.time_ns;
	detail->waker_tid = seen.waker_tid;
	detail->waker_cpu = seen.waker_cpu;
}

#endif
