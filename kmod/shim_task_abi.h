/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Task events: forks, execs, exits and cgroup moves. They concern a recording
 * whichever CPU they happen on, so they go through one queue for the machine
 * and not through the rings. An event that finds the queue full is counted.
 */
#ifndef SHIM_TASK_ABI_H
#define SHIM_TASK_ABI_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define SHIM_TASK_QUEUE_BYTES (4U << 20)
#define SHIM_TASK_TEXT_BYTES 1024U /* a text of this length is truncated */

enum shim_task_event_kind {
	SHIM_TASK_FORK = 1, /* from: the task that forked */
	SHIM_TASK_EXEC, /* from: the old program's task with the same tid */
	SHIM_TASK_ARGUMENTS, /* the exec has succeeded; text: the arguments */
	SHIM_TASK_EXIT, /* text: the arguments as they are now, if still mapped */
	SHIM_TASK_MOVE, /* to another cgroup; text: its path */
	SHIM_TASK_NEW_CGROUP, /* only `cgroup` and the text, its path, are set */
};

/* A fork made a process, an exit ended one, or all its threads were moved. */
#define SHIM_TASK_PROCESS 0x1
#define SHIM_TASK_KERNEL 0x2 /* it never runs user code */

/* The text follows. Arguments are separated by zero bytes. */
struct shim_task_event {
	__u16 bytes; /* to the next event; a multiple of 8 */
	__u16 text_bytes;
	__u8 kind;
	__u8 flags;
	__u16 padding;
	__u64 time_ns;
	__u64 life; /* this and `task` are as in struct shim_context */
	__u64 task;
	__u64 from_life;
	__u64 from_task;
	__u64 comm[2];
	__u64 from_comm[2];
	__u64 cgroup; /* its id in the hierarchy that controls CPU time, or 0 */
	__s32 parent_pid; /* 0 if there is none that the recorder can see */
	__u32 switches; /* exit: how often it has left a CPU, modulo 2^32 */
	__u64 run_ns; /* exit: its CPU time */
};

struct shim_task_read {
	__u64 buffer;
	__u64 bytes; /* in: the buffer's size; out: how many were copied */
	__u64 dropped; /* out: events, since the recording began */
};

/* Takes bytes from the module's queue. The last event may be incomplete. */
#define SHIM_IOC_READ_TASKS _IOWR(0xb9, 0x7a, struct shim_task_read)

#endif
