/** Initializes the native core and the probes at JVM startup. */
@NullMarked
package io.stallwatch.agent;

import org.jspecify.annotations.NullMarked;
