/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The BPF program's maps and settings, as shim_hooks.h asks for them. */
#ifndef SHIM_STATE_BPF_H
#define SHIM_STATE_BPF_H

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf_control.h"
#include "kernel_types.bpf.h"

#if SHIM_ON_X86
#define shim_write_barrier() barrier()
#else
/* BPF has no fence, but an atomic exchange is one. */
#define shim_write_barrier()                         \
	do {                                         \
		__u64 fence = 0;                     \
		__sync_lock_test_and_set(&fence, 0); \
	} while (0)
#endif
#include "shim_hooks.h"

#define DEFERRED_SLOTS 32U
/* The longest payload that can wait there. All ones, so that it is a mask. */
#define DEFERRED_WORDS (SHIM_MAX_COUNTERS - 1)

/* The verifier checks a global function once, and not again at every call. */
#define VERIFIED_ONCE __attribute__((__noinline__))

struct stamped {
	struct shim_record record;
	__u64 counts[SHIM_MAX_COUNTERS]; /* or an annotation's payload */
};

struct deferred {
	__u64 ticket; /* a record that found the queue full leaves an old one */
	struct stamped stamped;
};

/*
 * BPF cannot turn interrupts off on every kernel, so a hook may interrupt
 * another. One that finds the CPU busy queues its stamped record, and the next
 * hook commits the queue before its own.
 */
struct publisher {
	struct shim_writer writer;
	__u32 first_block;
	__u32 busy;
	__u64 queued; /* counts every record ever deferred, dropped ones too */
	__u64 committed;
	__u64 plain[SHIM_MAX_COUNTERS]; /* the address of each perf_event */
	struct deferred deferred[DEFERRED_SLOTS];
};

#define ARRAY_OF(value_type, entries, flags)      \
	struct {                                  \
		__uint(type, BPF_MAP_TYPE_ARRAY); \
		__uint(max_entries, entries);     \
		__uint(map_flags, flags);         \
		__type(key, __u32);               \
		__type(value, value_type);        \
	}

struct block {
	char bytes[SHIM_BLOCK_BYTES];
};

/* The loader sizes those of one entry. */
ARRAY_OF(struct block, 1, BPF_F_MMAPABLE) region SEC(".maps");
ARRAY_OF(struct publisher, 1, 0) publishers SEC(".maps");
/* Only a mappable array is aligned to cache lines. */
ARRAY_OF(struct shim_task_slot, SHIM_TASK_SLOTS, BPF_F_MMAPABLE)
slots SEC(".maps");

/* Indexed by CPU * counter_count + counter. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} counters SEC(".maps");

const volatile struct shim_settings settings = {};
volatile __u32 table_epoch;
volatile __u32 sees_arrivals;
volatile __u32 was_preempted; /* though settings.preemptible said otherwise */

SHIM_INLINE __u32 shim_counter_count(const struct shim_writer *writer)
{
	return settings.counter_count;
}

SHIM_INLINE char *shim_block(const struct shim_writer *writer)
{
	__u32 index =
		((const struct publisher *)writer)->first_block + writer->block;

	return bpf_map_lookup_elem(&region, &index);
}

SHIM_INLINE __u64 shim_now(void)
{
	return bpf_ktime_get_ns();
}

SHIM_INLINE __u32 shim_epoch(void)
{
	return table_epoch;
}

SHIM_INLINE int shim_is_recording(void)
{
	return settings.ring_blocks != 0;
}

SHIM_INLINE int shim_sees_arrivals(void)
{
	return sees_arrivals;
}

SHIM_INLINE struct shim_task_slot *shim_slot(__u32 tid)
{
	__u32 index = tid % SHIM_TASK_SLOTS;

	return bpf_map_lookup_elem(&slots, &index);
}

/* This CPU's state. The verifier wants to see that the lookups may fail. */
SHIM_INLINE int find_here(struct shim_here *here)
{
	__u32 cpu = bpf_get_smp_processor_id();
	__u32 block = 1 + cpu / SHIM_CPUS_PER_BLOCK;
	struct shim_cpu *words;
	__u32 key = cpu;

	here->writer = bpf_map_lookup_elem(&publishers, &key);
	if (!here->writer)
		return 0;
	words = bpf_map_lookup_elem(&region, &block);
	if (!words)
		return 0;
	here->cpu = words + cpu % SHIM_CPUS_PER_BLOCK;
	return 1;
}

#endif
