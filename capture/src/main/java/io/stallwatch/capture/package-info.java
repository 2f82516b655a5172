/** Collects the evidence of a live process with a common deadline. */
@NullMarked
package io.stallwatch.capture;

import org.jspecify.annotations.NullMarked;
