/** Timeouts for operations that can block indefinitely. */
@NullMarked
package io.stallwatch.concurrent;

import org.jspecify.annotations.NullMarked;
