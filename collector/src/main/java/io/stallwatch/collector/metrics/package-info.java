/** Prometheus metrics and their export by HTTP, text file and Pushgateway. */
@NullMarked
package io.stallwatch.collector.metrics;

import org.jspecify.annotations.NullMarked;
