package io.stallwatch.analysis.frames;

/** A property that the frames of several libraries can have. */
public enum FrameTrait {
  /** Part of a language runtime or a general library, and so not application code. */
  RUNTIME,
  /** Part of a driver, communication library or framework that starts threads of its own. */
  INFRASTRUCTURE,
  /** Implements waits for its caller, so the caller's frame may identify the wait. */
  WAIT_IMPLEMENTATION,
  /** The function consumes CPU time only to wait. */
  BUSY_WAIT,
  /** Fetches the next item of an iteration. */
  ITERATOR,
  /** Runs one task of a thread pool. */
  TASK_RUNNER,
  /** Starts a thread or the main function; the frames outside it are uninformative. */
  THREAD_START
}
