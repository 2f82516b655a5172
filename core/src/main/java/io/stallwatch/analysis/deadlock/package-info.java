/** The wait-for graph over threads, locks and streams, and its cycles. */
@NullMarked
package io.stallwatch.analysis.deadlock;

import org.jspecify.annotations.NullMarked;
