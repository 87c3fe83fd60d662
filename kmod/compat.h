/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Every difference between kernels. Kbuild finds the HAVE_ macros. */
#ifndef SHIM_COMPAT_H
#define SHIM_COMPAT_H

#include <linux/mm.h>
#include <linux/sched.h>

#ifndef HAVE_VM_FLAGS_CLEAR
static inline void vm_flags_clear(struct vm_area_struct *vma,
				  unsigned long flags)
{
	vma->vm_flags &= ~flags;
}
#endif

#ifdef HAVE_SWITCH_PREV_STATE
#define SHIM_SWITCH_TAIL , unsigned int prev_state
#else
#define SHIM_SWITCH_TAIL
#endif

#ifdef HAVE_EXIT_GROUP_DEAD
#define SHIM_EXIT_TAIL , bool group_dead
#else
#define SHIM_EXIT_TAIL
#endif

#ifdef HAVE_U64_CLONE_FLAGS
#define SHIM_CLONE_FLAGS u64
#else
#define SHIM_CLONE_FLAGS unsigned long
#endif

#ifdef HAVE_TIMER_NOW_POINTER
#define SHIM_TIMER_NOW ktime_t *
#else
#define SHIM_TIMER_NOW ktime_t
#endif

/* Such a kernel traps when it calls a probe whose type is not exactly right. */
#define SHIM_CHECKS_CALLS \
	(IS_ENABLED(CONFIG_CFI_CLANG) || IS_ENABLED(CONFIG_CFI))

#ifndef PF_USER_WORKER
#define PF_USER_WORKER 0
#endif

#endif
