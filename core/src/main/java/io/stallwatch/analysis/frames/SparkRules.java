package io.stallwatch.analysis.frames;

import static io.stallwatch.analysis.frames.FramePattern.matchJava;
import static io.stallwatch.analysis.frames.FramePattern.matchPython;

/** Apache Spark, with PySpark's workers and the Scala library. */
public final class SparkRules extends LibraryRules {

  SparkRules() {
    super(
        declareWait(WaitKind.POOL, matchPython("pyspark/serializers.py", "read_int")),
        declareWait(WaitKind.POOL, matchPython("pyspark/daemon.py", "manager")),
        declareTrait(FrameTrait.RUNTIME, matchJava("scala.*", "*")));
  }

  /** Returns {@code threadName} without the suffix that an executor appends during a task. */
  public static String removeTaskSuffix(String threadName) {
    return threadName.replaceAll(" for task .*", "");
  }
}
