/**
 * Cross-rank analysis: creates a job report from the flight records and reports of the job's ranks.
 */
@NullMarked
package io.stallwatch.collector.ranks;

import org.jspecify.annotations.NullMarked;
