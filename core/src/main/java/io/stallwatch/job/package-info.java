/** Identifies the scheduler, job and rank of a process. */
@NullMarked
package io.stallwatch.job;

import org.jspecify.annotations.NullMarked;
