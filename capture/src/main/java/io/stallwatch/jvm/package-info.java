/** Captures the threads, locks and heap usage of the JVM that runs the agent. */
@NullMarked
package io.stallwatch.jvm;

import org.jspecify.annotations.NullMarked;
