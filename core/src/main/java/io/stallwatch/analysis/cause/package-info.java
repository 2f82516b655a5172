/** Derives the cause of an incident from the other analyses. */
@NullMarked
package io.stallwatch.analysis.cause;

import org.jspecify.annotations.NullMarked;
