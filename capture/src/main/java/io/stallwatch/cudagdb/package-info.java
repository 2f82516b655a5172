/** Inspects the GPU kernels of a live process with the user's cuda-gdb. */
@NullMarked
package io.stallwatch.cudagdb;

import org.jspecify.annotations.NullMarked;
