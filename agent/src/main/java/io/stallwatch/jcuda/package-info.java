/** Bytecode instrumentation that records JCuda calls with their Java threads and call sites. */
@NullMarked
package io.stallwatch.jcuda;

import org.jspecify.annotations.NullMarked;
