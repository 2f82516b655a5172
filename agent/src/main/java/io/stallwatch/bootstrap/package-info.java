/** Encodes the settings of the native core, and builds the command line of helper JVMs. */
@NullMarked
package io.stallwatch.bootstrap;

import org.jspecify.annotations.NullMarked;
