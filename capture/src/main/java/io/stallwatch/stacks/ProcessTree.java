package io.stallwatch.stacks;

import io.stallwatch.procfs.ProcDirectory;
import io.stallwatch.procfs.ProcStat;
import java.io.File;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Finds the descendant processes of a job. */
final class ProcessTree {
  private ProcessTree() {}

  /**
   * Returns the descendants of {@code rootPid} in breadth-first order, excluding the calling
   * process and its ancestors.
   */
  static List<Integer> listDescendants(int rootPid) {
    Map<Integer, List<Integer>> childrenByPid = new HashMap<>();
    Map<Integer, Integer> parentsByPid = new HashMap<>();
    for (int pid : new ProcDirectory(new File("/proc")).listNumericEntries("")) {
      ProcStat stat = ProcDirectory.fromPid(pid).readStat();
      if (stat.isAlive()) {
        int parentPid = (int) stat.getLong(ProcStat.PARENT_PID_INDEX);
        parentsByPid.put(pid, parentPid);
        childrenByPid.computeIfAbsent(parentPid, unused -> new ArrayList<>()).add(pid);
      }
    }
    Set<Integer> visitedPids = new HashSet<>();
    Integer ancestorPid = Integer.valueOf(ProcDirectory.SELF.readLink(""));
    while (ancestorPid != null && visitedPids.add(ancestorPid)) {
      ancestorPid = parentsByPid.get(ancestorPid);
    }
    List<Integer> descendantPids = new ArrayList<>();
    for (Deque<Integer> queue = new ArrayDeque<>(List.of(rootPid)); !queue.isEmpty(); ) {
      for (int childPid : childrenByPid.getOrDefault(queue.pop(), List.of())) {
        if (visitedPids.add(childPid)) {
          descendantPids.add(childPid);
          queue.add(childPid);
        }
      }
    }
    return descendantPids;
  }
}
