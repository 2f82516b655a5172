/** The subcommands of the stallwatch command-line tool. */
@NullMarked
package io.stallwatch.collector.commands;

import org.jspecify.annotations.NullMarked;
