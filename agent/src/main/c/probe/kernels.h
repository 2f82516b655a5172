#ifndef SW_KERNELS_H
#define SW_KERNELS_H

#include "hook/driver.h"

struct sw_kernel {
  uint64_t name;
  uint16_t generation;       /* `name` is valid until a module unload increments the generation */
  uint16_t site;             /* the last sampled Java call site */
  uint16_t collective_count; /* 1 for an NCCL kernel; for a graph, its number of NCCL kernels */
  bool launched;
  bool has_work; /* for a graph: it has a kernel, copy, set or host node */
};

extern struct sw_kernel sw_kernels[];

/* Returns the index of `handle` in sw_kernels if its name is recorded and current, or else -1. */
int sw_find_kernel(sw_word handle);

/* Queries the driver for the name of `handle`, which a successful launch has validated. Returns its index. */
int sw_query_kernel_name(const struct sw_driver *driver, sw_word handle);

/* Like sw_find_kernel, for an executable graph; graphs.c stores graphs in the same table. */
int sw_find_graph(sw_word handle);
void sw_remove_graph(sw_word handle);

/* Drops the kernel list of an executable graph that has been updated, and keeps its has_work. */
void sw_clear_graph_kernels(sw_word handle);

/* Records the collectives of a launched `kernel`, which is a graph if `is_graph`. */
void sw_record_collectives(const struct sw_kernel *kernel, bool is_graph);

int sw_set_kernel_name(sw_word handle, const char *name);

/* Invalidates all kernel names, because after a module unload any handle may be reused for another kernel. */
void sw_invalidate_kernel_names(void);

#endif
