/** Classifies what each host thread is doing, and whether the process hangs. */
@NullMarked
package io.stallwatch.analysis.thread;

import org.jspecify.annotations.NullMarked;
