/** Escapes, formats and decodes user-supplied text and file names. */
@NullMarked
package io.stallwatch.text;

import org.jspecify.annotations.NullMarked;
