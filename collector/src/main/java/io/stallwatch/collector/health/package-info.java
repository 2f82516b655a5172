/** Checks GPU health with NVML, and drains a faulty node in Slurm. */
@NullMarked
package io.stallwatch.collector.health;

import org.jspecify.annotations.NullMarked;
