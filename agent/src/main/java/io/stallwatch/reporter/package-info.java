/**
 * Serves the watchdog's requests in Java: report creation, deadlock confirmation and orderly
 * shutdown.
 */
@NullMarked
package io.stallwatch.reporter;

import org.jspecify.annotations.NullMarked;
