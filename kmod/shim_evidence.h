/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * What the hooks of the wakeup and delay signals share: their tracepoints, and
 * notes that carry a fact from one hook to a later one on any CPU.
 */
#ifndef SHIM_EVIDENCE_H
#define SHIM_EVIDENCE_H

#include "shim_hooks.h"

#define SHIM_NOBODY (-1)

/*
 * A slot of a table that is indexed by a hash of the key. As in shim_tasks.h, a
 * check word covers key and contents, so a note that was overwritten is absent.
 */
struct shim_note {
	__u64 check;
	__u64 time_ns;
	__u64 value;
	__u64 address;
};

enum shim_topic {
	SHIM_NOTE_QUEUED = 1,
	SHIM_NOTE_WORKING,
	SHIM_NOTE_READY,
	SHIM_NOTE_RECLAIMING,
	SHIM_NOTE_COMPACTING,
};

/* The includer defines this one too. May be null, for the BPF verifier's sake. */
SHIM_INLINE struct shim_note *shim_note_slot(__u32 index);

SHIM_INLINE __u64 shim_task_key(struct task_struct *task, enum shim_topic topic)
{
	return shim_owner(shim_task_word(task), shim_task_birth(task), topic);
}

SHIM_INLINE __u64 shim_note_check(__u64 key, const struct shim_note *note)
{
	return shim_mix(shim_mix(shim_mix(key, note->time_ns), note->value),
			note->address);
}

SHIM_INLINE void shim_leave_note(__u64 key, __u64 time_ns, __u64 value,
				 __u64 address)
{
	struct shim_note *slot = shim_note_slot(key % SHIM_NOTE_SLOTS);
	struct shim_note note = { 0, time_ns, value, address };

	note.check = shim_note_check(key, &note);
	if (slot)
		*slot = note;
}

/* False if there is no note under `key`. With `erase`, none is left after. */
SHIM_INLINE int shim_read_note(__u64 key, struct shim_note *note, int erase)
{
	struct shim_note *slot = shim_note_slot(key % SHIM_NOTE_SLOTS);

	if (!slot)
		return 0;
	*note = *slot;
	SHIM_KEEP_COPY();
	if (note->check != shim_note_check(key, note))
		return 0;
	if (erase)
		slot->check = 0;
	return 1;
}

/* The tid as the recorder sees it, or SHIM_NOBODY for idle and hidden tasks. */
SHIM_INLINE __s32 shim_visible_tid(struct task_struct *task)
{
	return (__s32)shim_task_visible(task) ?: SHIM_NOBODY;
}

/* Annotates the time from `start_ns` until now, all of it spent so. */
SHIM_INLINE void shim_annotate_since(struct shim_here here, __u16 kind,
				     __u64 start_ns, __u64 now_ns,
				     __s32 other_tid)
{
	struct shim_span span = { start_ns, now_ns, now_ns - start_ns,
				  shim_visible_tid(shim_current()), other_tid };

	shim_annotate(here, kind, 0, &span, sizeof(span));
}

#endif
