/** The tables that define CUDA's API calls and result codes. */
@NullMarked
package io.stallwatch.cuda;

import org.jspecify.annotations.NullMarked;
