/**
 * Reads the state of this node's monitored processes from flight records, which are untrusted
 * input.
 */
@NullMarked
package io.stallwatch.collector.node;

import org.jspecify.annotations.NullMarked;
