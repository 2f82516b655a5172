/** The self-test that {@code stallwatch drill} runs. */
@NullMarked
package io.stallwatch.collector.drill;

import org.jspecify.annotations.NullMarked;
