/**
 * Samples the threads of a live process and its descendants: scheduler states, system calls, native
 * locks, and native and Python stacks. Stacks are copied without interrupting a system call.
 */
@NullMarked
package io.stallwatch.stacks;

import org.jspecify.annotations.NullMarked;
