/**
 * Finds the pending GPU operations in a snapshot, and the launches that may have caused a stall or
 * fault.
 */
@NullMarked
package io.stallwatch.analysis.stream;

import org.jspecify.annotations.NullMarked;
