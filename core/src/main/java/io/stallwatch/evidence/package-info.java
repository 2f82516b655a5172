/** The types of evidence beyond the flight record: threads, frames, mappings and kernels. */
@NullMarked
package io.stallwatch.evidence;

import org.jspecify.annotations.NullMarked;
