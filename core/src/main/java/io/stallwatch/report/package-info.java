/** The report of an incident, and its construction from a snapshot and evidence. */
@NullMarked
package io.stallwatch.report;

import org.jspecify.annotations.NullMarked;
