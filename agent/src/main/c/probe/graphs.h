#ifndef SW_GRAPHS_H
#define SW_GRAPHS_H

#include "hook/driver.h"

/* Records the kernels of `graph` under `executable`, which the job has just instantiated from it. */
void sw_record_graph_kernels(const struct sw_driver *driver, sw_word executable, sw_word graph);

#endif
