/*
 * Lists a graph's kernels when it is instantiated, because the driver cannot be queried after a fault. The list is
 * stored as the graph's name, in three parts separated by "; ": the distinct kernel names, as decimal name references
 * each followed by a space; the last collectives in order, in the same format; and the number of collectives. Job
 * threads; not signal-safe.
 */
#include "probe/graphs.h"

#include <stdlib.h>

#include "probe/kernels.h"
#include "record/record.h"

enum {
  NODE_KERNEL = 0,
  NODE_HOST = 3,
  NODE_GRAPH = 4,
  NODE_CONDITIONAL = 13,
  MAX_KERNEL_COUNT = 160,
  MAX_NESTING_DEPTH = 8
};

/* The layout of CUDA_KERNEL_NODE_PARAMS_v2. */
struct kernel_node {
  sw_word function;
  uint32_t grid[3], block[3], shared_bytes;
  sw_word parameters, extra, kernel, context;
};

struct graph_summary {
  uint64_t kernels[MAX_KERNEL_COUNT], last_collectives[SW_COLLECTIVE_HISTORY_LENGTH];
  int kernel_count, collective_count;
  bool incomplete, has_work;
};

static void add_kernel(struct graph_summary *graph_summary, const struct sw_driver *driver, sw_word handle) {
  int index = sw_find_kernel(handle);
  const struct sw_kernel *kernel = &sw_kernels[index < 0 ? sw_query_kernel_name(driver, handle) : index];
  uint64_t name = LOAD_RELAXED(kernel->name);
  if (LOAD_RELAXED(kernel->collective_count))
    graph_summary->last_collectives[graph_summary->collective_count++ % SW_COLLECTIVE_HISTORY_LENGTH] = name;
  for (int i = 0; i < graph_summary->kernel_count; i++)
    if (graph_summary->kernels[i] == name) return;
  if (graph_summary->kernel_count < MAX_KERNEL_COUNT)
    graph_summary->kernels[graph_summary->kernel_count++] = name;
  else
    graph_summary->incomplete = true;
}

static void add_graph(struct graph_summary *graph_summary, const struct sw_driver *driver, sw_word graph, int depth);

/* Adds the kernels of `node` to `graph_summary`. Returns false if the driver does not report the node's contents. */
static bool add_node(struct graph_summary *graph_summary, const struct sw_driver *driver, sw_word node, int depth) {
  struct kernel_node kernel = {0};
  sw_word child;
  int type;
  if (driver->cuGraphNodeGetType(node, &type)) return false;
  graph_summary->has_work |= type <= NODE_HOST || type == NODE_CONDITIONAL; /* copy and set nodes are types 1 and 2 */
  if (type == NODE_KERNEL) {
    if (driver->cuGraphKernelNodeGetParams_v2(node, &kernel) || !(kernel.function || kernel.kernel)) return false;
    add_kernel(graph_summary, driver, kernel.function ? kernel.function : kernel.kernel);
  } else if (type == NODE_GRAPH) {
    if (!driver->cuGraphChildGraphNodeGetGraph || driver->cuGraphChildGraphNodeGetGraph(node, &child)) return false;
    add_graph(graph_summary, driver, child, depth + 1);
  }
  return type != NODE_CONDITIONAL;
}

static void add_graph(struct graph_summary *graph_summary, const struct sw_driver *driver, sw_word graph, int depth) {
  size_t count = 0;
  bool has_count = depth <= MAX_NESTING_DEPTH && !driver->cuGraphGetNodes(graph, NULL, &count);
  sw_word *nodes = has_count && count ? malloc(count * sizeof *nodes) : NULL;
  bool has_nodes = nodes && !driver->cuGraphGetNodes(graph, nodes, &count);
  graph_summary->incomplete |= !has_count || (count && !has_nodes);
  for (size_t i = 0; has_nodes && i < count; i++)
    graph_summary->incomplete |= !add_node(graph_summary, driver, nodes[i], depth);
  free(nodes);
}

void sw_record_graph_kernels(const struct sw_driver *driver, sw_word executable, sw_word graph) {
  sw_remove_graph(executable);
  if (!driver->cuGraphGetNodes || !driver->cuGraphNodeGetType || !driver->cuGraphKernelNodeGetParams_v2) return;
  struct graph_summary graph_summary = {0};
  add_graph(&graph_summary, driver, graph, 0);

  struct sw_string_buffer text = {0};
  if (graph_summary.incomplete) sw_append_format(&text, "0 "); /* name 0 represents the kernels that are not listed */
  for (int i = 0; i < graph_summary.kernel_count; i++)
    sw_append_format(&text, "%D ", (int64_t)graph_summary.kernels[i]);
  sw_append_format(&text, "; ");
  for (int i = (int)sw_max(0, graph_summary.collective_count - SW_COLLECTIVE_HISTORY_LENGTH);
       i < graph_summary.collective_count; i++)
    sw_append_format(&text, "%D ", (int64_t)graph_summary.last_collectives[i % SW_COLLECTIVE_HISTORY_LENGTH]);
  sw_append_format(&text, "; %d", graph_summary.collective_count);
  int index = sw_set_kernel_name(executable, text.bytes);
  STORE_RELAXED(sw_kernels[index].has_work, graph_summary.has_work);
  STORE_RELAXED(sw_kernels[index].collective_count, (uint16_t)sw_min(graph_summary.collective_count, UINT16_MAX));
}
