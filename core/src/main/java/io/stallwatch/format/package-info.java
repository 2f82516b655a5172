/** The text and JSON formats of a report, and its files. */
@NullMarked
package io.stallwatch.format;

import org.jspecify.annotations.NullMarked;
