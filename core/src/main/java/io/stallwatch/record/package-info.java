/** The flight record: its layout, readers, writer and directory. */
@NullMarked
package io.stallwatch.record;

import org.jspecify.annotations.NullMarked;
