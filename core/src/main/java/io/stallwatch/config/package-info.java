/** Defines the options, and parses them from arguments, the environment and the config file. */
@NullMarked
package io.stallwatch.config;

import org.jspecify.annotations.NullMarked;
